"""Finds the image files under a folder."""

import logging
from pathlib import Path

from mmengine.logging import print_log

from ..common.errors import abbreviate
from .decoding import READABLE_SUFFIXES
from .listing import PASSED_OVER, suffix_of, walk

#: The formats that OpenCV also writes.
IMAGE_SUFFIXES = ('.jpg', '.jpeg', '.png', '.bmp', '.tif', '.tiff', '.webp')

DATA_ROOT_REMEDY = "Pass the dataset's folder as --data-root, or correct the path in the config."

#: Training skips this many unreadable images, or this fraction of the set if that is more.
MAX_SKIPPED, MAX_SKIPPED_FRACTION = 3, 0.01


def images_under(
    folder: Path, suffixes: tuple[str, ...] = (), passed_over: list[Path] | None = None
) -> list[Path]:
    """The images in a folder and below, and the files with these other ``suffixes``, sorted.

    What else may have been an image is named in the log, or added to ``passed_over``.
    """
    wanted, others = READABLE_SUFFIXES.union(suffixes), list[Path]()
    listed = walk(folder, others)
    found = [
        parent / name for parent, names in listed for name in names if suffix_of(name) in wanted
    ]
    others = [each for each in others if each.suffix.lower() not in wanted]
    if passed_over is None:
        warn_of_passed_over(others)
    else:
        passed_over += others
    return sorted(found, key=str)


def warn_of_passed_over(paths: list[Path]) -> None:
    if paths:
        message = f'{len(paths):,} {PASSED_OVER}: {abbreviate(paths, 10)}.'
        print_log(message, 'current', logging.WARNING)


def skip_limit(length: int) -> int:
    """Return how many unusable images a training set of this length may leave out."""
    return max(MAX_SKIPPED, int(MAX_SKIPPED_FRACTION * length))
