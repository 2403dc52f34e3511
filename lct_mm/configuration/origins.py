"""Tells who wrote each of the files that a config is made of."""

import re
from enum import Enum, auto
from pathlib import Path

from mmengine import Config

from . import shipped

#: How the files start that `new` and `adapt` write, that they wrote up to 0.3, and that runs save.
TITLE, OLD_TITLE = '# Written by `lct-mm', '# Its base, '
SAVED_HEADER = '# The settings of the run in this folder. Training here again rewrites this file.'


class Author(Enum):
    USER = auto()
    #: One of OpenMMLab's libraries.
    LIBRARY = auto()
    #: This package, in its `configs` folder.
    PACKAGE = auto()
    #: `new` or `adapt`. The user may have edited the file since.
    COMMAND = auto()
    #: A run, in its work directory.
    RUN = auto()


def config_files(cfg: Config) -> dict[str, str]:
    """Return the text of each file that a config inherits from, and then of its own, by path."""
    # mmengine joins the texts of a config's files, each under its path.
    _, *parts = re.split(r'^((?:/|\w:).*\.(?:py|json|ya?ml))$', cfg.text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def find_setting(cfg: Config, name: str) -> tuple[Author, Path] | None:
    """Return the author and the path of the last file that sets a key of this name."""
    pattern = re.compile(rf'^[^#\n]*\b{name}[\'"]?\s*[=:]', re.MULTILINE)
    for path, text in reversed(config_files(cfg).items()):
        if pattern.search(text):
            return _author(Path(path).resolve(), text.lstrip()), Path(path)
    return None


def author_of(cfg: Config, name: str) -> Author | None:
    found = find_setting(cfg, name)
    return found[0] if found else None


def _author(path: Path, text: str) -> Author:
    if any(path.is_relative_to(folder) for folder in shipped.library_configs().values()):
        return Author.LIBRARY
    if path.is_relative_to(shipped.shipped_folder() / 'configs'):
        return Author.PACKAGE
    if text.startswith(SAVED_HEADER):
        return Author.RUN
    return Author.COMMAND if text.startswith((TITLE, OLD_TITLE)) else Author.USER
