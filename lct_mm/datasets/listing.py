"""Lists the files under a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from .decoding import READABLE_SUFFIXES

PASSED_OVER = 'files or hidden folders are of no known kind, and are left out'
#: Folders that programs leave among the data.
TOOL_FOLDERS = ('.git', '.github', '.idea', '.ipynb_checkpoints', '.vscode', '__MACOSX')
#: Files that lie beside images, and that nobody would take for one.
COMPANIONS = (
    *('.txt', '.json', '.xml', '.csv', '.tsv', '.yaml', '.yml', '.names', '.labels', '.data'),
    *('.md', '.db', '.ini', '.cache', '.py', '.pyc', '.ipynb', '.npy'),
)


def is_hidden(folder_name: str) -> bool:
    """``.22`` is a calibre."""
    return folder_name in TOOL_FOLDERS or (folder_name[0] == '.' and not folder_name[1].isdigit())


def suffix_of(name: str) -> str:
    return name[name.rfind('.') :].lower() if '.' in name else ''


def walk(root: Path, passed_over: list[Path] | None = None) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its visible files' names, sorted. Links are followed, to a folder once.

    ``passed_over`` gets the hidden folders, and the files of no known kind that lie among images.
    """
    visited = set()
    for parent, folders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        names = sorted(name for name in names if name[0] != '.')
        if passed_over is not None:
            others = [name for name in folders if is_hidden(name) and name not in TOOL_FOLDERS]
            strange = [name for name in names if suffix_of(name) not in READABLE_SUFFIXES]
            if len(strange) < len(names) or not folders:
                others += [name for name in strange if suffix_of(name) not in COMPANIONS]
            passed_over += [Path(parent, name) for name in others]
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        yield Path(parent), names
