"""Applies ``--cfg-options`` and ``--data-root`` to a config."""

import inspect
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.runner import Runner

from ..common.config_tree import SPLITS, leaf_datasets, walk
from ..common.errors import InputError, library_errors
from .reading import default_work_dir, read_config, uses_lct_runner

#: The top-level keys that have any effect. All others are only variables of the config's file.
SETTINGS = (
    *inspect.signature(Runner).parameters,
    # mmengine reads these from the config itself.
    'activation_checkpointing',
    'compile',
    'efficient_conv_bn_eval',
    'find_unused_parameters',
    'model_wrapper_cfg',
    'sync_bn',
    # This package reads these.
    'share_batch',
    'starts_from',
    'precision',
    'compile_network',
    'shrink_anchors',
    'fast_training',
    'short_run_corrections',
    'lr_follows_batch',
    'teaching',
)

#: Variables of stock configs that have no effect when overridden, each with what to do instead.
UNUSED_VARIABLES = {
    'data_root': 'pass --data-root',
    'max_epochs': 'set train_cfg.max_epochs',
}


def apply_overrides(
    cfg: Config, options: Mapping[str, Any] | None = None, data_root: str | Path | None = None
) -> None:
    """Apply ``--cfg-options`` and ``--data-root`` to a config, in place.

    Args:
        cfg: The config.
        options: New values by dotted key, such as ``{'train_cfg.max_epochs': 3}``.
        data_root: The folder to read every dataset from.

    Raises:
        InputError: If an option, or a variable in a child of a shipped config, would do nothing.
    """
    if uses_lct_runner(cfg):
        _refuse_unused_variables(cfg, data_root_given=data_root is not None)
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
    """Return a config with its overrides applied and its ``work_dir`` set.

    ``source`` is a path or a shipped config's name to read, or a config, which is changed in place.
    """
    cfg = source if isinstance(source, Config) else read_config(source)
    apply_overrides(cfg, options, data_root)
    cfg.work_dir = str(work_dir or default_work_dir(cfg))
    return cfg


def _dataset_configs(cfg: Config) -> list[Any]:
    """Return the configs of every split's datasets, from inside any dataset wrappers."""
    loaders = filter(None, (cfg.get(f'{split}_dataloader') for split in SPLITS))
    return [source for loader in loaders for source in leaf_datasets(loader['dataset'])]


def _merge_options(cfg: Config, options: Mapping[str, Any]) -> None:
    """Merge ``--cfg-options`` into a config, and refuse a key that nothing would read.

    Setting the batch size alone also turns off accumulation and the sharing of a total batch.
    """
    batch_keys = {'train_dataloader.batch_size', 'optim_wrapper.accumulative_counts'} & set(options)
    if cfg.get('share_batch') and batch_keys == {'train_dataloader.batch_size'}:
        # The user means a batch for each process, even if it equals the recipe's total.
        cfg.share_batch = False
        cfg.optim_wrapper.pop('accumulative_counts', None)
    for key, value in options.items():
        top_key = key.split('.')[0]
        if top_key not in SETTINGS:
            matches = get_close_matches(top_key, SETTINGS, n=1)
            guess = f'perhaps you mean {matches[0]}' if matches else "give the setting's whole path"
            remedy = UNUSED_VARIABLES.get(top_key, guess)
            raise InputError(f'--cfg-options {key} would change nothing: {remedy}.')
        with library_errors(
            f'--cfg-options {key} does not fit the config', 'Check the path of keys.'
        ):
            cfg.merge_from_dict({key: value})


def _refuse_unused_variables(cfg: Config, data_root_given: bool) -> None:
    """Raise an ``InputError`` if a top-level ``data_root`` or ``max_epochs`` has no effect.

    The shipped configs have no such variables, so a child config that sets one expects an effect.
    """
    data_root_is_used = data_root_given or any(
        Path(dataset.get('data_root') or '').is_relative_to(cfg.get('data_root') or '')
        for dataset in _dataset_configs(cfg)
    )
    in_use = {
        'data_root': data_root_is_used,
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
    datasets = [dataset for dataset in _dataset_configs(cfg) if dataset.get('data_root')]
    if not datasets:
        raise InputError('--data-root would change nothing: give the datasets a data_root first.')
    # In reverse order, a root that lies inside another root is tried first.
    old_roots = sorted({Path(dataset['data_root']) for dataset in datasets}, reverse=True)
    ann_files = [dataset['ann_file'] for dataset in datasets if dataset.get('ann_file')]
    for evaluator in walk([cfg.get('val_evaluator'), cfg.get('test_evaluator')]):
        for key in ('ann_file', 'seg_prefix'):
            if old_path := evaluator.get(key):
                relative_paths = [
                    Path(old_path).relative_to(old_root)
                    for old_root in old_roots
                    if Path(old_path).is_relative_to(old_root)
                ]
                # A child config may have moved the datasets and left the evaluator behind.
                relative_paths += [name for name in ann_files if old_path.endswith(f'/{name}')]
                evaluator[key] = str(root / relative_paths[0]) if relative_paths else old_path
    for dataset in datasets:
        dataset['data_root'] = str(root)
    if 'data_root' in cfg:
        cfg.data_root = str(root)
