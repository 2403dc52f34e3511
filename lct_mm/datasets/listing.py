"""Lists the files under a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from .decoding import READABLE_SUFFIXES

#: The report's sentence, after a count, for the files and folders that `walk` passes over.
PASSED_OVER_MESSAGE = 'files or hidden folders are of no known kind, and are left out'
#: Folders that programs leave among the data.
TOOL_FOLDERS = ('.git', '.github', '.idea', '.ipynb_checkpoints', '.vscode', '__MACOSX')
#: The suffixes of files that often lie beside images, and are skipped without a warning.
COMPANION_SUFFIXES = (
    '.txt', '.json', '.xml', '.csv', '.tsv', '.yaml', '.yml', '.names', '.labels', '.data',
    '.md', '.db', '.ini', '.cache', '.py', '.pyc', '.ipynb', '.npy',
)  # fmt: skip


def is_hidden(folder_name: str) -> bool:
    """Return True for hidden and tool folders. A name such as `.22` may be a class, and is kept."""
    return folder_name in TOOL_FOLDERS or (folder_name[0] == '.' and not folder_name[1].isdigit())


def suffix_of(name: str) -> str:
    """Return a file name's last suffix in lower case, with the dot, or an empty string."""
    return name[name.rfind('.') :].lower() if '.' in name else ''


def walk(root: Path, passed_over: list[Path] | None = None) -> Iterator[tuple[Path, list[str]]]:
    """Yield each visible folder under ``root``, with the sorted names of its visible files.

    Symbolic links are followed, but each folder is visited only once. The list ``passed_over``
    receives the hidden folders, and the files of unknown type that lie among images or in a folder
    without subfolders.
    """
    visited = set()
    for parent, folders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        names = sorted(name for name in names if name[0] != '.')
        if passed_over is not None:
            skipped = [name for name in folders if is_hidden(name) and name not in TOOL_FOLDERS]
            non_images = [name for name in names if suffix_of(name) not in READABLE_SUFFIXES]
            if len(non_images) < len(names) or not folders:
                skipped += [
                    name for name in non_images if suffix_of(name) not in COMPANION_SUFFIXES
                ]
            passed_over += [Path(parent, name) for name in skipped]
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        yield Path(parent), names
