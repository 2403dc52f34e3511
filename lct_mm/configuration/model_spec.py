"""Converts between a config and its spec, the plain data by which a checkpoint describes itself.

A spec holds the library, the model, the test pipeline, the training side and the test set. With
it, a checkpoint can be tested and can predict without its config file.
"""

import copy
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmengine import Config

from ..checkpoints.metadata import read_metadata
from ..common.config_tree import leaf_datasets, walk
from ..common.defaults import IMAGE_BACKEND
from ..common.errors import InputError
from ..tasks import TASKS
from .image_size import input_side
from .literals import parse_assignments
from .stated_settings import loading_steps
from .untrusted import check_spec
from .untrusted_data import is_safe_test_set

#: A spec leaves these settings out. They name files of the training machine, and shape no tensor.
LOCAL_KEYS = ('init_cfg', 'pretrained', 'backend_args', 'file_client_args')

#: The placeholder for the dataset's folder, which a stripped checkpoint does not record.
UNKNOWN_ROOT = '<data-root>'


def to_spec(cfg: Mapping, default_decoder: str = 'cv2') -> dict[str, Any] | None:
    """Return a config's spec, to be saved in a checkpoint.

    Args:
        cfg: The config.
        default_decoder: The image decoder to record for a loading step that names none.

    Returns:
        The spec. It is None if the config has no known task or no test pipeline, or if it holds
        Python objects other than plain data.
    """
    loader = cfg.get('test_dataloader') or cfg.get('val_dataloader')
    if cfg.get('default_scope') not in TASKS or not isinstance(loader, Mapping):
        return None
    split = 'test' if cfg.get('test_dataloader') else 'val'
    model = dict(cfg['model'])
    if preprocessor := cfg.get('data_preprocessor'):
        model = {'data_preprocessor': preprocessor, **model}
    spec = dict(
        library=cfg['default_scope'],
        model=model,
        pipeline=next(leaf_datasets(loader['dataset'])).get('pipeline'),
        image_size=input_side(cfg.get('train_dataloader')),
        test_set=_describe_test_set(loader['dataset'], cfg.get(f'{split}_evaluator')),
    )
    try:
        plain = _to_plain_data(spec) if spec['pipeline'] else None
    except _NotDataError:
        return None
    for step in loading_steps(plain):
        step.setdefault('imdecode_backend', default_decoder)
    return plain


def read_spec(checkpoint: Mapping[str, Any], source: str | Path) -> dict[str, Any] | None:
    """Return a checkpoint's spec, or None if it has none. Raise if the spec is damaged.

    Format 1 stored no spec. Unless such a checkpoint was stripped, the spec is derived from the
    config's text in it, which is parsed and never executed.
    """
    metadata = read_metadata(checkpoint, source)
    if metadata.get('format_version') == 1:
        config_text = checkpoint['meta'].get('cfg')
        if isinstance(config_text, str):
            with suppress(ValueError, SyntaxError):
                return to_spec(parse_assignments(config_text), IMAGE_BACKEND)
    match spec := metadata.get('spec'):
        case None:
            return None
        case {'image_size': int() | None}:
            # Releases up to 0.3 named no decoder, and always used this package's.
            for step in loading_steps(spec.get('pipeline')):
                step.setdefault('imdecode_backend', IMAGE_BACKEND)
            return spec
    raise InputError(f"{source}'s description of its model is damaged. Copy the file again.")


def from_spec(spec: Mapping[str, Any], source: str | Path) -> Config:
    """Return a config for testing and predicting, built from a spec that may be untrusted.

    An unsafe model or pipeline raises an error, which names ``source``. An unsafe test set is left
    out, and ``test`` then asks for the config file.
    """
    check_spec(spec, source)
    test_set: dict[str, Any] = dict(dataset={}, evaluator=None)
    if is_safe_test_set(spec.get('test_set')):
        test_set = copy.deepcopy(spec['test_set'])
    dataset, evaluator = test_set['dataset'], test_set['evaluator']
    if evaluator:
        dataset.setdefault('data_root', UNKNOWN_ROOT)
        # Test mode keeps the dataset from writing files, which it does only for training.
        dataset['test_mode'] = True
        for metric in walk(evaluator):
            if (metric['type'], dataset['type']) == ('CocoMetric', 'CocoDataset'):
                metric['ann_file'] = str(Path(dataset['data_root'], dataset['ann_file']))
    loader = dict(
        batch_size=1,  # Some pipelines give images of different sizes, which cannot be stacked.
        num_workers=2,
        sampler=dict(type='DefaultSampler', shuffle=False),
        dataset=dict(dataset, pipeline=spec['pipeline']),
    )
    settings = dict(
        default_scope=spec['library'],
        model=spec['model'],
        test_dataloader=loader,
        test_evaluator=evaluator,
        test_cfg=dict(type='TestLoop'),
        visualizer=dict(type=TASKS[spec['library']].visualizer),
    )
    return Config(settings)


class _NotDataError(Exception):
    """Raised for a value in a config that is not plain data."""


def _describe_test_set(dataset: Mapping, evaluator: Any) -> dict[str, Any] | None:
    """Return the spec's ``dataset`` and ``evaluator``, without the pipeline and output files.

    Returns None if the dataset has no ``data_root``, or if ``is_safe_test_set`` would refuse it.
    """
    ignored = ('pipeline', '_scope_', *LOCAL_KEYS)
    dataset = {
        key: value for key, value in dataset.items() if key not in ignored and value is not None
    }
    ignored_in_metric = ('ann_file', 'outfile_prefix', 'output_dir', 'format_only', *ignored)
    metrics = evaluator if isinstance(evaluator, list) else [evaluator or {}]
    metrics = [
        {key: value for key, value in metric.items() if key not in ignored_in_metric}
        for metric in metrics
    ]
    test_set = dict(dataset=dataset, evaluator=metrics)
    return test_set if dataset.get('data_root') and is_safe_test_set(test_set) else None


def _to_plain_data(node: Any) -> Any:
    """Return a copy in built-in types, without ``LOCAL_KEYS``, or raise ``_NotDataError``."""
    if isinstance(node, Mapping):
        return {key: _to_plain_data(value) for key, value in node.items() if key not in LOCAL_KEYS}
    if isinstance(node, list | tuple):
        children = [_to_plain_data(child) for child in node]
        return tuple(children) if isinstance(node, tuple) else children
    if node is None or type(node) in (bool, int, float, str):
        return node
    raise _NotDataError
