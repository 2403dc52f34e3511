"""Reads a config, applies the flags that every command shares, and saves the result."""

import copy
import inspect
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.runner import Runner

from ..config_files import config as shipped_config
from ..datasets.checks import sources
from ..errors import InputError, blame
from ..files import written_whole
from .tasks import Task

SPLITS = ('train', 'val', 'test')
WORK_DIRS = 'work_dirs'
HEADER = '# The settings of the run in this folder. Training here again rewrites this file.'

#: The top-level keys that have any effect. All others are only variables of the config's file.
SETTINGS = (
    *inspect.signature(Runner).parameters,
    *('activation_checkpointing', 'compile', 'efficient_conv_bn_eval'),
    *('find_unused_parameters', 'model_wrapper_cfg', 'sync_bn'),
    *('share_batch', 'starts_from'),
)

#: Variables that stock configs have, and which setting their authors mean.
IDLE_VARIABLES = {
    'data_root': 'pass --data-root',
    'max_epochs': 'set train_cfg.max_epochs',
}


def read_config(source: str | Path) -> Config:
    """Read a config by path, by shipped name, or as ``library::path``."""
    path = Path(source).expanduser()
    if not path.is_file():
        if len(path.parts) > 1 and '::' not in str(source):
            raise InputError(f'There is no config file {source}. Give a path or a shipped name.')
        path = Path(shipped_config(str(source)))
    with blame(f'{path} cannot be read as a config', 'Correct the file.'):
        cfg = Config.fromfile(path)
    if 'model' not in cfg:
        raise InputError(f'{path} defines no model. Give a complete config.')
    return cfg


@cache
def recipe_for(task: Task) -> Config:
    """The paper's config for a task, to be read and not changed."""
    return read_config(task.recipe)


def load_config(
    source: str | Path | Config,
    options: Mapping[str, Any] | None = None,
    data_root: str | Path | None = None,
    work_dir: str | Path | None = None,
) -> Config:
    """Read a config, unless it has been read, then apply ``--cfg-options`` and the two folders."""
    cfg = source if isinstance(source, Config) else read_config(source)
    if is_ours(cfg):
        _refuse_idle_variables(cfg, moved=data_root is not None)
    if options:
        _merge_options(cfg, options)
    if data_root is not None:
        _move_data(cfg, Path(data_root).expanduser())
    cfg.work_dir = str(work_dir or cfg.get('work_dir') or Path(WORK_DIRS, Path(cfg.filename).stem))
    return cfg


def saved_config_path(cfg: Config, folder: Path) -> Path:
    """Under its source's name, unless that is taken by a file of the user's."""
    path = folder / Path(cfg.filename or 'config.py').name
    while path.exists() and not path.read_bytes().startswith(HEADER.encode()):
        path = path.with_stem(f'{path.stem}_resolved')
    return path


def save_config(cfg: Config, folder: Path) -> None:
    """Save a run's resolved config. It replaces only an earlier such copy, and never its source."""
    path = saved_config_path(cfg, folder)
    if cfg.filename and path.resolve() == Path(cfg.filename).resolve():
        return
    cfg = copy.deepcopy(cfg)
    if cfg.get('resume') is True:
        cfg.load_from = None
    cfg.resume = False
    text = cfg.pretty_text.replace('{{', r'{\x7b')  # in a class name, which mmengine would expand
    with written_whole(path) as partial:
        partial.write_text(f'{HEADER}\n{text}', 'utf-8')


def is_ours(cfg: Config) -> bool:
    """Whether a config is a shipped one or inherits from one."""
    return cfg.get('runner_type') == 'LcTRunner'


def walk(node: Any) -> Iterator[Any]:
    """Every dict in a config, at any depth."""
    if isinstance(node, Mapping):
        yield node
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from walk(child)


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
            remedy = IDLE_VARIABLES.get(top, guess)
            raise InputError(f'--cfg-options {key} would change nothing: {remedy}.')
        with blame(f'--cfg-options {key} does not fit the config', 'Check the path of keys.'):
            cfg.merge_from_dict({key: value})


def _refuse_idle_variables(cfg: Config, moved: bool) -> None:
    """Our configs have no such variables, so a child that sets one expects it to do something."""
    in_use = {
        'data_root': moved
        or any(
            Path(dataset.get('data_root') or '').is_relative_to(cfg.get('data_root') or '')
            for dataset in _datasets(cfg)
        ),
        'max_epochs': (cfg.get('train_cfg') or {}).get('max_epochs') == cfg.get('max_epochs'),
    }
    for name, remedy in IDLE_VARIABLES.items():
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
