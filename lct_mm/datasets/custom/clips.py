"""Finds the numbered images that are frames of one video clip."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from .copies import as_points
from .fingerprints import Fingerprint

#: Two images count as consecutive frames if they differ by less than this fraction of the median
#: difference between unrelated images.
STEP_RATIO = 0.55

#: The fewest frames of a clip.
MIN_FRAMES = 4

#: A numbered sequence is one clip if at least this fraction of its steps is between consecutive
#: frames.
MIN_SMOOTH_FRACTION = 0.6

#: A sequence whose name matches this is a clip, whatever its images show.
FRAME_NAME = re.compile(r'frame[_ -]?$|[_.](mp4|mov|avi|mkv)[_-]$', re.IGNORECASE)

#: Roboflow's augmented copies of a photo have the same name up to this mark.
COPY_MARK = '.rf.'


def find_clips(images: Mapping[Path, Fingerprint]) -> Iterator[list[Path]]:
    """Yield the frames of each video clip among the images, in order."""
    paths = sorted(images, key=lambda path: images[path].digest)
    if len(paths) < MIN_FRAMES:
        return

    def differences(order: list[Path]) -> np.ndarray:
        """Return the mean difference in grey levels between each thumbnail and the next."""
        points = as_points([images[path].thumbnail for path in order]).astype(np.int16)
        return abs(np.diff(points, axis=0)).mean(axis=1)

    # Sorted by digest, the images are in random order, so neighbours are mostly unrelated.
    limit = STEP_RATIO * np.median(differences(paths[:2000]))
    for prefix, frames in _numbered_sequences(paths):
        if len(frames) < MIN_FRAMES:
            continue
        is_smooth = differences(frames) < limit
        if FRAME_NAME.search(prefix) or is_smooth.mean() >= MIN_SMOOTH_FRACTION:
            yield frames
            continue
        # One numbered sequence may also hold several clips, mixed with other photos.
        for run in np.split(np.arange(len(frames)), np.flatnonzero(~is_smooth) + 1):
            if len(run) >= MIN_FRAMES:
                yield [frames[index] for index in run]


def _numbered_sequences(paths: list[Path]) -> Iterator[tuple[str, list[Path]]]:
    """Yield (prefix, images in order) for the names that differ only in their last number."""
    by_prefix: dict[str, dict[Path, int]] = defaultdict(dict)
    for path in paths:
        if match := re.fullmatch(r'(.*?)(\d{1,18})\D*', path.stem.partition(COPY_MARK)[0]):
            by_prefix[match[1]][path] = int(match[2])
    for prefix, numbers in sorted(by_prefix.items()):
        # If no number occurs in two folders, the folders may share one clip. Otherwise each folder
        # has a sequence of its own.
        places = {(number, path.parent) for path, number in numbers.items()}
        has_unique_numbers = len(places) == len(set(numbers.values()))
        by_folder: dict[Path | None, list[Path]] = defaultdict(list)
        for path in sorted(numbers, key=numbers.__getitem__):
            by_folder[None if has_unique_numbers else path.parent].append(path)
        yield from ((prefix, frames) for frames in by_folder.values())
