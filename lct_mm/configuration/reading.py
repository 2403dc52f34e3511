"""Reads a config, and refuses one that is not for this stack."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from mmengine import Config

from ..common.backbone_names import SHIPPED_WEIGHTS
from ..common.config_tree import walk
from ..common.errors import InputError, summarize
from ..tasks import Task
from ..upstream import LIBRARIES
from ..upstream.lazy_config import is_pure_python
from . import shipped
from .origins import Author, author_of
from .pure_python import to_registry_names
from .stated_settings import upgrade_old_config

WORK_DIRS = 'work_dirs'
#: Top-level keys of mmdet 2.x, mmseg 0.x and mmcls, which today's libraries ignore.
LEGACY_KEYS = (
    *('data', 'runner', 'lr_config', 'optimizer_config', 'checkpoint_config', 'log_config'),
    *('evaluation', 'total_epochs', 'workflow', 'fp16'),
)
#: OpenMMLab's other libraries.
OTHER_LIBRARY = re.compile(
    r'\b(mm(?:pose|yolo|rotate|det3d|ocr|action|agic|edit|track|cls|selfsup|razor|flow|fewshot))\b'
)
CONFIG_SUFFIXES = ('.py', '.json', '.yml', '.yaml')


def read_config(source: str | Path) -> Config:
    """Read a config by path, by shipped name, or as ``library::path``."""
    path = Path(source).expanduser()
    if not path.is_file():
        if other := OTHER_LIBRARY.match(str(source).rpartition('::')[0]):
            raise _other_library(source, other[1])
        if len(path.parts) > 1 and '::' not in str(source):
            raise InputError(f'There is no config file {source}. Give a path or a shipped name.')
        path = Path(shipped.config(str(source)))
    try:
        cfg = Config.fromfile(path)
        if is_pure_python(path):
            cfg = to_registry_names(cfg)
    except InputError:
        raise
    except Exception as error:  # a config is the user's own program, and may raise anything
        detail = summarize(error)
        if other := OTHER_LIBRARY.search(detail.replace(str(path), '')):
            raise _other_library(path, other[1]) from error
        raise InputError(
            f'{path} cannot be read as a config ({detail}). Correct the file.'
        ) from error
    _check_kind(cfg, path)
    upgrade_old_config(cfg)
    return cfg


def is_config(word: str | Path) -> bool:
    """Whether a word on a command line stands for a config, and not for weights or a folder."""
    path = Path(word).expanduser()
    if path.suffix in CONFIG_SUFFIXES or str(word) in shipped.shipped_configs():
        return True
    if str(word) in SHIPPED_WEIGHTS:
        return False
    return str(word) == path.stem and not path.exists()  # a mistyped name


def default_work_dir(cfg: Config, backbone: str | None = None) -> Path:
    if backbone:
        return Path(WORK_DIRS, f'{Path(cfg.filename).stem}_{backbone}')
    return Path(cfg.get('work_dir') or Path(WORK_DIRS, Path(cfg.filename).stem))


def _check_kind(cfg: Config, path: Path) -> None:
    if 'model' not in cfg:
        raise InputError(f'{path} defines no model. Give a complete config.')
    if (scope := cfg.get('default_scope')) and scope not in LIBRARIES:
        raise _other_library(path, scope)
    # Today's configs may use such a name for a variable, and its value then stands elsewhere too.
    used = [node for key in cfg if key not in LEGACY_KEYS for node in walk(cfg[key])]
    unused = [key for key in LEGACY_KEYS if cfg.get(key) and not _is_used(cfg[key], used)]
    # A few of the libraries' own configs have such leftovers, and so have their runs'.
    if legacy := [key for key in unused if author_of(cfg, key) not in (Author.LIBRARY, Author.RUN)]:
        raise InputError(
            f'{path} has keys of mmdet 2.x, mmseg 0.x or mmcls, which change nothing here: '
            f'{", ".join(legacy)}. Migrate them to train_dataloader, train_cfg, optim_wrapper, '
            "param_scheduler and default_hooks, as the library's migration guide shows."
        )


def _is_used(value: Any, nodes: list[Mapping]) -> bool:
    if isinstance(value, Mapping):
        return any(all(node.get(key) == value[key] for key in value) for node in nodes)
    return any(value in (node.get('max_epochs'), node.get('data_root')) for node in nodes)


def _other_library(source: str | Path, library: str) -> InputError:
    return InputError(
        f'{source} is a config for {library}, and lct-mm runs those of {", ".join(LIBRARIES)}. '
        f"Put the backbone in by hand, as docs/adapt.md shows, and use {library}'s own tools."
    )


@cache
def paper_config(task: Task) -> Config:
    """The paper's config for a task, to be read and not changed."""
    return read_config(task.paper_config)


def uses_lct_runner(cfg: Config) -> bool:
    """Whether a config is a shipped one or inherits from one."""
    return cfg.get('runner_type') == 'LcTRunner'
