"""Reads a config, and refuses one for another library or for an older OpenMMLab release."""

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

#: The folder in which each run gets its work directory by default.
WORK_DIRS = 'work_dirs'
#: Top-level keys of mmdet 2.x, mmseg 0.x and mmcls, which today's libraries ignore.
LEGACY_KEYS = (
    'data',
    'runner',
    'lr_config',
    'optimizer_config',
    'checkpoint_config',
    'log_config',
    'evaluation',
    'total_epochs',
    'workflow',
    'fp16',
)
#: Matches the names of the OpenMMLab libraries that this package does not support.
OTHER_LIBRARY = re.compile(
    r'\b(mm(?:pose|yolo|rotate|det3d|ocr|action|agic|edit|track|cls|selfsup|razor|flow|fewshot))\b'
)
CONFIG_SUFFIXES = ('.py', '.json', '.yml', '.yaml')


def read_config(source: str | Path) -> Config:
    """Read a config from a path, a shipped config's name, or ``library::path``.

    A pure-Python config gets registry names for its types, and a config from an earlier release
    gets the settings that it then ran with. An unsupported config raises ``InputError``.
    """
    path = Path(source).expanduser()
    if not path.is_file():
        if match := OTHER_LIBRARY.match(str(source).rpartition('::')[0]):
            raise _other_library_error(source, match[1])
        if len(path.parts) > 1 and '::' not in str(source):
            raise InputError(f'There is no config file {source}. Give a path or a shipped name.')
        path = Path(shipped.config(str(source)))
    try:
        cfg = Config.fromfile(path)
        if is_pure_python(path):
            cfg = to_registry_names(cfg)
    except InputError:
        raise
    except Exception as error:  # A config is the user's own program, and may raise anything.
        detail = summarize(error)
        if match := OTHER_LIBRARY.search(detail.replace(str(path), '')):
            raise _other_library_error(path, match[1]) from error
        raise InputError(
            f'{path} cannot be read as a config ({detail}). Correct the file.'
        ) from error
    _check_supported(cfg, path)
    upgrade_old_config(cfg)
    return cfg


def is_config(word: str | Path) -> bool:
    """Return True if a command-line argument stands for a config, not for weights or a folder."""
    path = Path(word).expanduser()
    if path.suffix in CONFIG_SUFFIXES or str(word) in shipped.shipped_configs():
        return True
    if str(word) in SHIPPED_WEIGHTS:
        return False
    # A bare name that is no file or folder is taken for a mistyped name of a shipped config.
    return str(word) == path.stem and not path.exists()


def default_work_dir(cfg: Config, backbone: str | None = None) -> Path:
    """Return the config's ``work_dir``, or else ``work_dirs/<config name>``.

    With a swapped ``backbone``, it is always ``work_dirs/<config name>_<backbone>``.
    """
    if backbone:
        return Path(WORK_DIRS, f'{Path(cfg.filename).stem}_{backbone}')
    return Path(cfg.get('work_dir') or Path(WORK_DIRS, Path(cfg.filename).stem))


def _check_supported(cfg: Config, path: Path) -> None:
    """Raise if a config has no model, is for another library, or relies on ``LEGACY_KEYS``."""
    if 'model' not in cfg:
        raise InputError(f'{path} defines no model. Give a complete config.')
    if (scope := cfg.get('default_scope')) and scope not in LIBRARIES:
        raise _other_library_error(path, scope)
    # A current config may use a legacy name for a variable, whose value then appears elsewhere too.
    nodes = [node for key in cfg if key not in LEGACY_KEYS for node in walk(cfg[key])]
    unused = [
        key for key in LEGACY_KEYS if cfg.get(key) and not _is_used_as_variable(cfg[key], nodes)
    ]
    # Leftovers are allowed in the libraries' own configs, and in the configs that their runs save.
    if legacy := [key for key in unused if author_of(cfg, key) not in (Author.LIBRARY, Author.RUN)]:
        raise InputError(
            f'{path} has keys of mmdet 2.x, mmseg 0.x or mmcls, which change nothing here: '
            f'{", ".join(legacy)}. Migrate them to train_dataloader, train_cfg, optim_wrapper, '
            "param_scheduler and default_hooks, as the library's migration guide shows."
        )


def _is_used_as_variable(value: Any, nodes: list[Mapping]) -> bool:
    """Return True if a legacy key's value also appears in one of the config's other dicts.

    A dict must be contained in one of ``nodes``. Any other value must equal the ``max_epochs`` or
    ``data_root`` of one.
    """
    if isinstance(value, Mapping):
        return any(all(node.get(key) == value[key] for key in value) for node in nodes)
    return any(value in (node.get('max_epochs'), node.get('data_root')) for node in nodes)


def _other_library_error(source: str | Path, library: str) -> InputError:
    """Return the error for a config that belongs to an unsupported OpenMMLab library."""
    return InputError(
        f'{source} is a config for {library}, and lct-mm runs those of {", ".join(LIBRARIES)}. '
        f"Put the backbone in by hand, as docs/adapt.md shows, and use {library}'s own tools."
    )


@cache
def paper_config(task: Task) -> Config:
    """Return the paper's config for a task. The result is cached, so do not change it."""
    return read_config(task.paper_config)


def uses_lct_runner(cfg: Config) -> bool:
    """Return True if the config names ``LcTRunner``, as the shipped ones and their children do."""
    return cfg.get('runner_type') == 'LcTRunner'
