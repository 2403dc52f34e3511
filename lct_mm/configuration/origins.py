"""Tells who wrote each of the files that a config is made of."""

import re
from enum import Enum, auto
from pathlib import Path

from mmengine import Config

from . import shipped

# Existing files are recognised by these texts, so they must not change.
#: The start of a config that `new` or `adapt` writes.
TITLE = '# Written by `lct-mm'
#: The start of a config that `new` or `adapt` wrote in the releases up to 0.3.
OLD_TITLE = '# Its base, '
#: The first line of the config that a run saves in its work directory.
SAVED_HEADER = '# The settings of the run in this folder. Training here again rewrites this file.'


class Author(Enum):
    """Who wrote a config file."""

    #: Anyone but the authors below.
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
    """Return the text of each of a config's files, keyed by path. Its own file comes last."""
    # mmengine joins the texts of a config's files, each under its path.
    _, *parts = re.split(r'^((?:/|\w:).*\.(?:py|json|ya?ml))$', cfg.text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def find_setting(cfg: Config, name: str) -> tuple[Author, Path] | None:
    """Return the author and the path of the last file that sets a key of this name, or None.

    The files' texts are searched, so the key may be at any depth of the config.
    """
    pattern = re.compile(rf'^[^#\n]*\b{name}[\'"]?\s*[=:]', re.MULTILINE)
    for path, text in reversed(config_files(cfg).items()):
        if pattern.search(text):
            return _file_author(Path(path).resolve(), text.lstrip()), Path(path)
    return None


def author_of(cfg: Config, name: str) -> Author | None:
    """Return the author of the last file that sets a key of this name, or None if none does."""
    found = find_setting(cfg, name)
    return found[0] if found else None


def _file_author(path: Path, text: str) -> Author:
    """Return who wrote a config file, judged by its folder and then by its first line."""
    if any(path.is_relative_to(folder) for folder in shipped.library_configs().values()):
        return Author.LIBRARY
    if path.is_relative_to(shipped.shipped_folder() / 'configs'):
        return Author.PACKAGE
    if text.startswith(SAVED_HEADER):
        return Author.RUN
    return Author.COMMAND if text.startswith((TITLE, OLD_TITLE)) else Author.USER
