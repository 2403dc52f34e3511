"""Finds the image files under a folder."""

import logging
from pathlib import Path

from mmengine.logging import print_log

from ..common.errors import abbreviate
from .decoding import READABLE_SUFFIXES
from .listing import PASSED_OVER_MESSAGE, suffix_of, walk

#: The suffixes of the common formats, which OpenCV can also write.
IMAGE_SUFFIXES = ('.jpg', '.jpeg', '.png', '.bmp', '.tif', '.tiff', '.webp')

DATA_ROOT_REMEDY = "Pass the dataset's folder as --data-root, or correct the path in the config."

#: Training may always skip this many unreadable images.
MAX_SKIPPED = 3
#: Training may skip this fraction of a dataset, if that is more than `MAX_SKIPPED`.
MAX_SKIPPED_FRACTION = 0.01


def images_under(
    folder: Path, suffixes: tuple[str, ...] = (), passed_over: list[Path] | None = None
) -> list[Path]:
    """Return the image files in a folder and its subfolders, sorted by path.

    Args:
        folder: The folder to search.
        suffixes: The lower-case suffixes of other files to include, such as videos.
        passed_over: A list that receives the hidden folders and the files of unknown type, which
            may have been meant as images. Without it, they are logged in a warning.
    """
    wanted = READABLE_SUFFIXES.union(suffixes)
    skipped: list[Path] = []
    listed = walk(folder, skipped)
    found = [
        parent / name for parent, names in listed for name in names if suffix_of(name) in wanted
    ]
    skipped = [path for path in skipped if path.suffix.lower() not in wanted]
    if passed_over is None:
        warn_of_passed_over(skipped)
    else:
        passed_over += skipped
    return sorted(found, key=str)


def warn_of_passed_over(paths: list[Path]) -> None:
    """Log a warning that names the skipped files and hidden folders, if there are any."""
    if paths:
        message = f'{len(paths):,} {PASSED_OVER_MESSAGE}: {abbreviate(paths, 10)}.'
        print_log(message, 'current', logging.WARNING)


def skip_limit(length: int) -> int:
    """Return how many unusable images a training set of ``length`` images may leave out."""
    return max(MAX_SKIPPED, int(MAX_SKIPPED_FRACTION * length))
