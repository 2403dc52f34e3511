"""The part of a config that a checkpoint carries, as plain data, and the way back to a config."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmengine import Config

from ..checkpoints.metadata import read_metadata
from ..common.config_tree import sources, walk
from ..common.defaults import IMAGE_BACKEND
from ..common.errors import InputError
from ..tasks import TASKS
from .image_size import input_side
from .literals import parse_assignments
from .stated_settings import loading_steps
from .untrusted import check_spec
from .untrusted_data import is_safe_test_set

#: Settings that name files of the machine that trained, and shape no tensor.
LOCAL_KEYS = ('init_cfg', 'pretrained', 'backend_args', 'file_client_args')


def to_spec(cfg: Mapping, default_decoder: str = 'cv2') -> dict[str, Any] | None:
    """None for a config that holds objects, or has no task or no test pipeline."""
    loader = cfg.get('test_dataloader') or cfg.get('val_dataloader')
    if cfg.get('default_scope') not in TASKS or not isinstance(loader, Mapping):
        return None
    split = 'test' if cfg.get('test_dataloader') else 'val'
    outside = {key: cfg[key] for key in ('data_preprocessor',) if cfg.get(key)}
    spec = dict(
        library=cfg['default_scope'],
        model={**outside, **cfg['model']},
        pipeline=next(sources(loader['dataset'])).get('pipeline'),
        image_size=input_side(cfg.get('train_dataloader')),
        test_set=_test_set(loader['dataset'], cfg.get(f'{split}_evaluator')),
    )
    try:
        plain = _plain(spec) if spec['pipeline'] else None
    except _NotDataError:
        return None
    for step in loading_steps(plain):
        step.setdefault('imdecode_backend', default_decoder)
    return plain


def read_spec(checkpoint: Mapping[str, Any], source: str | Path) -> dict[str, Any] | None:
    """A checkpoint's spec. Format 1 has none, but unless stripped has its config as text."""
    metadata = read_metadata(checkpoint, source)
    if metadata.get('format_version') == 1 and isinstance(
        text := checkpoint['meta'].get('cfg'), str
    ):
        with suppress(ValueError, SyntaxError):
            return to_spec(parse_assignments(text), IMAGE_BACKEND)
    match spec := metadata.get('spec'):
        case None | {'image_size': int() | None}:
            # Releases up to 0.3 named no decoder, and always used ours.
            for step in loading_steps((spec or {}).get('pipeline')):
                step.setdefault('imdecode_backend', IMAGE_BACKEND)
            return spec
    raise InputError(f"{source}'s description of its model is damaged. Copy the file again.")


def from_spec(spec: Mapping[str, Any], source: str | Path) -> Config:
    """A config for testing and predicting. ``spec`` may be a stranger's."""
    check_spec(spec, source)
    test_set: dict[str, Any] = dict(dataset={}, evaluator=None)
    if is_safe_test_set(spec.get('test_set')):  # otherwise `test` asks for the config
        test_set = copy.deepcopy(spec['test_set'])
    dataset, evaluator = test_set['dataset'], test_set['evaluator']
    if evaluator:
        dataset.setdefault('data_root', UNKNOWN_ROOT)
        dataset['test_mode'] = True  # only a dataset that is opened for training writes files
        for metric in walk(evaluator):
            if (metric['type'], dataset['type']) == ('CocoMetric', 'CocoDataset'):
                metric['ann_file'] = str(Path(dataset['data_root'], dataset['ann_file']))
    loader = dict(
        batch_size=1,  # the only one at which every pipeline's images can be stacked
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


#: Stands for the dataset's folder in a stripped checkpoint.
UNKNOWN_ROOT = '<data-root>'


class _NotDataError(Exception):
    pass


def _test_set(dataset: Mapping, evaluator: Any) -> dict[str, Any] | None:
    """How the test set is read and scored, if a stranger's checkpoint could say that too."""
    ignored = ('pipeline', '_scope_', *LOCAL_KEYS)
    dataset = {key: v for key, v in dataset.items() if key not in ignored and v is not None}
    outputs = ('ann_file', 'outfile_prefix', 'output_dir', 'format_only', *ignored)
    metrics = evaluator if isinstance(evaluator, list) else [evaluator or {}]
    metrics = [{key: v for key, v in each.items() if key not in outputs} for each in metrics]
    test_set = dict(dataset=dataset, evaluator=metrics)
    return test_set if dataset.get('data_root') and is_safe_test_set(test_set) else None


def _plain(node: Any) -> Any:
    if isinstance(node, Mapping):
        return {key: _plain(value) for key, value in node.items() if key not in LOCAL_KEYS}
    if isinstance(node, list | tuple):
        return (tuple if isinstance(node, tuple) else list)(map(_plain, node))
    if node is None or type(node) in (bool, int, float, str):
        return node
    raise _NotDataError
