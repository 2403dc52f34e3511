"""Checks the flags with which ``new`` and ``test`` are told how to read a dataset."""

from pathlib import Path
from typing import Any

from ...common.errors import InputError
from ...tasks import SEGMENTATION, Task
from ..formats import formats_for
from ..formats.file_tree import read_lines

MASK_FLAGS = ('ignore_label', 'mask_values', 'mask_threshold')
SPLIT_FLAGS = ('train', 'val', 'test', 'skip')


def parse_flags(root: Path, task: Task, **flags: Any) -> dict[str, Any]:
    """Return the fields of ``ReadOptions`` that the flags set."""
    given = {
        name: value for name, value in flags.items() if value is not None and value is not False
    }
    if given.get('format') not in (None, *(formats := formats_for(task))):
        raise InputError(
            f'This model takes --format {" or ".join(formats)}, not {given["format"]}.'
        )
    if task is not SEGMENTATION and given.keys() & set(MASK_FLAGS):
        raise InputError('The flags for masks are for segmentation. Leave them out.')
    if not 0 < given.get('mask_threshold', 1) < 256:
        raise InputError('--mask-threshold is a brightness. Give one from 1 to 255.')
    if len(classes := given.get('classes', ())) == 1 and classes[0].lower().endswith('.txt'):
        given['classes'] = read_lines(Path(classes[0]))
    splits = {s: [_inside(root, path) for path in given.pop(s)] for s in SPLIT_FLAGS if s in given}
    return dict(given, splits=splits) if splits else given


def _inside(root: Path, path: str) -> str:
    """Return a path from the dataset's folder, given from there or from here."""
    for candidate in (root / path, Path(path).expanduser()):
        if candidate.exists() and candidate.absolute().is_relative_to(root.absolute()):
            return candidate.absolute().relative_to(root.absolute()).as_posix()
    raise InputError(f'There is no {path} in {root}. Give a folder or file from there.')
