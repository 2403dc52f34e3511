"""Finds the files that show one photo, also re-encoded or resized."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from ...progress import Progress
from ..decoding import open_image, render
from .cache import Cache
from .fingerprints import Fingerprint

#: In grey levels: thumbnails that differ by more at any pixel are of two photos.
THUMBNAIL_TOLERANCE = 12
#: An image is compared with so many of its nearest, until so many have proved to be others.
NEIGHBOURS, MISSES = 12, 4
#: Suspects are compared at up to these sides in turn, in cells of at least so many pixels a side,
#: whose means JPEG leaves nearly unchanged.
COMPARED_SIDES, CELL = (64, 640), 3
DECODED = 128
#: In grey levels, for any one cell. One changed letter of a slide exceeds it.
CELL_TOLERANCE, COLOUR_TOLERANCE = 22, 40
#: The fraction of the fine detail that may differ. Faint textures differ in nothing else.
DETAIL_TOLERANCE = 0.5


def find_copies(
    images: Mapping[Path, Fingerprint], cache: Cache, progress: Progress
) -> DisjointSet:
    """The digests, in one set for each photo."""
    files = {each.digest: path for path, each in images.items()}
    digests = sorted(files)
    photos = DisjointSet(digests)
    if not digests:
        return photos
    points = as_points([images[files[each]].thumbnail for each in digests])
    tree = KDTree(points)
    nearest = tree.query(
        points, NEIGHBOURS + 1, p=np.inf, distance_upper_bound=THUMBNAIL_TOLERANCE + 1
    )[1]
    # In the tree's order, similar images follow one another, and are still decoded.
    suspects = tree.indices[nearest[tree.indices, 1] < len(digests)]
    cells = lru_cache(DECODED)(_cells)
    for place in progress(suspects, 'Comparing similar images', len(suspects)):
        one, misses = digests[place], 0
        near = nearest[place][nearest[place] < len(digests)]
        distances = np.linalg.norm(points[near].astype(int) - points[place], axis=1)
        for other in (digests[at] for at in near[distances.argsort(kind='stable')]):
            if misses == MISSES or photos.connected(one, other):
                continue
            key = ''.join(['copy', *sorted((one, other))]).encode()
            if not (verdict := cache.get(key)):
                pair = {files[each]: images[files[each]] for each in (one, other)}
                cache.put(key, verdict := b'y' if _are_copies(pair, cells) else b'n')
            if verdict == b'y':
                photos.merge(one, other)
            else:
                misses += 1
    cache.save()
    return photos


def as_points(thumbnails: list[bytes]) -> np.ndarray:
    return np.frombuffer(b''.join(thumbnails), np.uint8).reshape(len(thumbnails), -1)


def _are_copies(pair: Mapping[Path, Fingerprint], cells: Callable) -> bool:
    sides = np.min([each.frames[0] for each in pair.values()], axis=0) / CELL
    for limit in COMPARED_SIDES:
        size = tuple(np.ceil(sides * min(1, limit / sides.max())).astype(int).tolist())
        one, other = (cells(path, size).astype(np.float32) for path in pair)
        difference = one - other
        grey, *colours = (np.abs(difference[..., band]).max() for band in range(3))
        if grey > CELL_TOLERANCE or max(colours) > COLOUR_TOLERANCE:
            return False
        if _detail(difference) > DETAIL_TOLERANCE * min(_detail(one), _detail(other)):
            return False
    return True


def _cells(path: Path, size: tuple[int, int]) -> np.ndarray:
    with open_image(path) as image:
        return np.asarray(render(image, path, size=size).convert('YCbCr'))


def _detail(cells: np.ndarray) -> float:
    return float(np.linalg.norm(cv2.Laplacian(cells[..., 0], cv2.CV_32F)))
