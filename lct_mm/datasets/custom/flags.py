"""Validates the flags that tell ``lct-mm new`` and ``lct-mm test`` how to read a dataset."""

from pathlib import Path
from typing import Any

from ...common.errors import InputError
from ...tasks import Task
from ..formats.file_tree import read_lines
from .task_rules import TASK_RULES

MASK_FLAGS = ('ignore_label', 'mask_values', 'mask_threshold')
SPLIT_FLAGS = ('train', 'val', 'test', 'skip')


def parse_flags(root: Path, task: Task, **flags: Any) -> dict[str, Any]:
    """Validate a command's dataset flags, and return them as fields of ``ReadOptions``.

    Args:
        root: The dataset's folder.
        task: The model's task, which limits the formats and the flags.
        **flags: The parsed flags. A flag that is None or False was not given, and is left out.
    """
    given = {
        name: value for name, value in flags.items() if value is not None and value is not False
    }
    rules = TASK_RULES[task]
    if 'format' in given and given['format'] not in rules.formats:
        raise InputError(
            f'This model takes --format {" or ".join(rules.formats)}, not {given["format"]}.'
        )
    if not rules.takes_mask_flags and given.keys() & set(MASK_FLAGS):
        raise InputError('The flags for masks are for segmentation. Leave them out.')
    if not 0 < given.get('mask_threshold', 1) < 256:
        raise InputError('--mask-threshold is a brightness. Give one from 1 to 255.')
    classes = given.get('classes', ())
    if len(classes) == 1 and classes[0].lower().endswith('.txt'):
        given['classes'] = read_lines(Path(classes[0]))
    splits = {}
    for split in SPLIT_FLAGS:
        if split in given:
            splits[split] = [_relative_to_root(root, path) for path in given.pop(split)]
    return dict(given, splits=splits) if splits else given


def _relative_to_root(root: Path, path: str) -> str:
    """Return an existing path inside ``root`` as a path relative to ``root``.

    The path may be given relative to ``root`` or to the working directory, or be absolute.
    """
    for candidate in (root / path, Path(path).expanduser()):
        if candidate.exists() and candidate.absolute().is_relative_to(root.absolute()):
            return candidate.absolute().relative_to(root.absolute()).as_posix()
    raise InputError(f'There is no {path} in {root}. Give a folder or file from there.')
