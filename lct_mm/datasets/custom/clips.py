"""Finds the numbered images that are frames of one video clip."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from .copies import as_points
from .fingerprints import Fingerprint

#: Two images follow each other if they differ by less than this fraction of what any two do.
STEP_RATIO = 0.55

#: A sequence of at least so many images is one clip if this fraction of its steps is that small.
MIN_FRAMES, MIN_SMOOTH = 4, 0.6

#: A name that says so needs no such evidence.
FRAME_NAME = re.compile(r'frame[_ -]?$|[_.](mp4|mov|avi|mkv)[_-]$', re.IGNORECASE)

#: Roboflow's augmented copies of a photo have the same name up to here.
COPY_MARK = '.rf.'


def find_clips(images: Mapping[Path, Fingerprint]) -> Iterator[list[Path]]:
    """Yield the frames of each clip, in their order."""
    paths = sorted(images, key=lambda path: images[path].digest)
    if len(paths) < MIN_FRAMES:
        return

    def steps(order: list[Path]) -> np.ndarray:
        points = as_points([images[path].thumbnail for path in order]).astype(np.int16)
        return abs(np.diff(points, axis=0)).mean(axis=1)

    limit = STEP_RATIO * np.median(steps(paths[:2000]))
    for prefix, frames in _sequences(paths):
        if len(frames) < MIN_FRAMES:
            continue
        is_smooth = steps(frames) < limit
        if FRAME_NAME.search(prefix) or is_smooth.mean() >= MIN_SMOOTH:
            yield frames
            continue
        # Clips may also follow each other among other photos, under one running number.
        for run in np.split(np.arange(len(frames)), np.flatnonzero(~is_smooth) + 1):
            if len(run) >= MIN_FRAMES:
                yield [frames[at] for at in run]


def _sequences(paths: list[Path]) -> Iterator[tuple[str, list[Path]]]:
    """Yield the images whose names differ only in their last number, with the text before it."""
    by_prefix: dict[str, dict[Path, int]] = defaultdict(dict)
    for path in paths:
        if match := re.fullmatch(r'(.*?)(\d{1,18})\D*', path.stem.partition(COPY_MARK)[0]):
            by_prefix[match[1]][path] = int(match[2])
    for prefix, numbers in sorted(by_prefix.items()):
        # One clip's frames may be sorted into several folders. Then no number is in two of them.
        places = {(number, path.parent) for path, number in numbers.items()}
        is_one = len(places) == len(set(numbers.values()))
        by_folder: dict[Path | None, list[Path]] = defaultdict(list)
        for path in sorted(numbers, key=numbers.__getitem__):
            by_folder[None if is_one else path.parent].append(path)
        yield from ((prefix, frames) for frames in by_folder.values())
