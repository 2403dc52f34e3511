"""Applies ``--cfg-options`` and ``--data-root`` to a config."""

import inspect
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.runner import Runner

from ..common.config_tree import SPLITS, sources, walk
from ..common.errors import InputError, library_errors
from .reading import default_work_dir, read_config, uses_lct_runner

#: The top-level keys that have any effect. All others are only variables of the config's file.
SETTINGS = (
    *inspect.signature(Runner).parameters,
    *('activation_checkpointing', 'compile', 'efficient_conv_bn_eval'),
    *('find_unused_parameters', 'model_wrapper_cfg', 'sync_bn'),
    *('share_batch', 'starts_from', 'precision', 'compile_network', 'shrink_anchors'),
    *('fast_training', 'short_run_corrections', 'lr_follows_batch', 'teaching'),
)


#: Variables that stock configs have, and which setting their authors mean.
UNUSED_VARIABLES = {
    'data_root': 'pass --data-root',
    'max_epochs': 'set train_cfg.max_epochs',
}


def apply_overrides(
    cfg: Config, options: Mapping[str, Any] | None = None, data_root: str | Path | None = None
) -> None:
    if uses_lct_runner(cfg):
        _refuse_unused_variables(cfg, moved=data_root is not None)
    if options:
        _merge_options(cfg, options)
    if data_root is not None:
        _move_data(cfg, Path(data_root).expanduser())


def load_config(
    source: str | Path | Config,
    options: Mapping[str, Any] | None = None,
    data_root: str | Path | None = None,
    work_dir: str | Path | None = None,
) -> Config:
    """Read a config, unless it has been read, then apply ``--cfg-options`` and the two folders."""
    cfg = source if isinstance(source, Config) else read_config(source)
    apply_overrides(cfg, options, data_root)
    cfg.work_dir = str(work_dir or default_work_dir(cfg))
    return cfg


def _datasets(cfg: Config, splits: tuple[str, ...] = SPLITS) -> list[Any]:
    loaders = filter(None, (cfg.get(f'{split}_dataloader') for split in splits))
    return [source for loader in loaders for source in sources(loader['dataset'])]


def _merge_options(cfg: Config, options: Mapping[str, Any]) -> None:
    batch = {'train_dataloader.batch_size', 'optim_wrapper.accumulative_counts'} & set(options)
    if cfg.get('share_batch') and batch == {'train_dataloader.batch_size'}:
        cfg.share_batch = False  # it is the user's own batch, even where it equals the recipe's
        cfg.optim_wrapper.pop('accumulative_counts', None)
    for key, value in options.items():
        top = key.split('.')[0]
        if top not in SETTINGS:
            close = get_close_matches(top, SETTINGS, n=1)
            guess = f'perhaps you mean {close[0]}' if close else "give the setting's whole path"
            remedy = UNUSED_VARIABLES.get(top, guess)
            raise InputError(f'--cfg-options {key} would change nothing: {remedy}.')
        with library_errors(
            f'--cfg-options {key} does not fit the config', 'Check the path of keys.'
        ):
            cfg.merge_from_dict({key: value})


def _refuse_unused_variables(cfg: Config, moved: bool) -> None:
    """Our configs have no such variables, so a child that sets one expects it to do something."""
    in_use = {
        'data_root': moved
        or any(
            Path(dataset.get('data_root') or '').is_relative_to(cfg.get('data_root') or '')
            for dataset in _datasets(cfg)
        ),
        'max_epochs': (cfg.get('train_cfg') or {}).get('max_epochs') == cfg.get('max_epochs'),
    }
    for name, remedy in UNUSED_VARIABLES.items():
        if name in cfg and not in_use[name]:
            raise InputError(
                f'{name} = {cfg[name]!r} in {cfg.filename} changes nothing, because the settings '
                f'are nested. Remove it and {remedy}.'
            )


def _move_data(cfg: Config, root: Path) -> None:
    """Point every dataset, and every evaluator's annotations, at another folder."""
    datasets = [dataset for dataset in _datasets(cfg) if dataset.get('data_root')]
    if not datasets:
        raise InputError('--data-root would change nothing: give the datasets a data_root first.')
    # Longest first, in case one old root lies inside another.
    old_roots = sorted({Path(dataset['data_root']) for dataset in datasets}, reverse=True)
    names = [dataset['ann_file'] for dataset in datasets if dataset.get('ann_file')]
    for evaluator in walk([cfg.get('val_evaluator'), cfg.get('test_evaluator')]):
        for key in ('ann_file', 'seg_prefix'):
            if old := evaluator.get(key):
                inside = [
                    Path(old).relative_to(r) for r in old_roots if Path(old).is_relative_to(r)
                ]
                # A child config may have moved the datasets and left the evaluator behind.
                inside += [name for name in names if old.endswith(f'/{name}')]
                evaluator[key] = str(root / inside[0]) if inside else old
    for dataset in datasets:
        dataset['data_root'] = str(root)
    if 'data_root' in cfg:
        cfg.data_root = str(root)
