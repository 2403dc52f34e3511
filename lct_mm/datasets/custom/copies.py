"""Finds the files that show one photo, also re-encoded or resized."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import permutations
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from ..decoding import open_image, render
from .fingerprints import FileReader, Fingerprint, value_range

#: In grey levels: thumbnails that differ by more at any pixel are of two photos.
THUMBNAIL_TOLERANCE = 20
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
#: Encoding disturbs every edge, and an edit only one place. So no cell may differ by more than
#: rounding and so many times the mean of the cells whose Laplacian shows an edge.
ROUNDING, OUTLIER, EDGE = 5, 20, 16
#: JPEG blurs colours at edges, but keeps their mean over so many cells a side within so much.
COLOUR_BLOCK, BLOCK_TOLERANCE = 4, 7


def find_copies(images: Mapping[Path, Fingerprint], reader: FileReader) -> DisjointSet:
    """Return the digests, in one set for each photo."""
    cache, progress = reader.cache, reader.progress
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
            key = ' '.join(sorted((one, other)))
            if (verdict := cache.get(key)) is None:
                pair = {files[each]: images[files[each]] for each in (one, other)}
                cache.put(key, verdict := are_copies(pair, cells))
            if verdict:
                photos.merge(one, other)
            else:
                misses += 1
    cache.save()
    return photos


def as_points(thumbnails: list[bytes]) -> np.ndarray:
    return np.frombuffer(b''.join(thumbnails), np.uint8).reshape(len(thumbnails), -1)


def are_copies(pair: Mapping[Path, Fingerprint], cells: Callable | None = None) -> bool:
    """Compare two files. ``cells`` may be a cache of the decoded images."""
    cells = cells or _cells
    frames = [each.frames[0] for each in pair.values()]
    sides = np.min(frames, axis=0) / CELL
    sizes = [
        tuple(np.ceil(sides * min(1, limit / sides.max())).astype(int).tolist())
        for limit in COMPARED_SIDES
    ]
    if all(_match(*(cells(path, size) for path in pair)) for size in sizes):
        return True
    return frames[0] != frames[1] and _is_aliased_copy(list(pair), sizes[-1])


def _is_aliased_copy(paths: list[Path], size: tuple[int, int]) -> bool:
    """A resize that skips pixels changes the cells' means, so it is done again to compare."""
    for source, target in permutations(map(_pixels, paths)):
        wanted, shape = _as_cells(target, size), target.shape[1::-1]
        resized = (
            np.asarray(Image.fromarray(source).resize(shape, Image.Resampling.NEAREST))
            if method is None
            else cv2.resize(source, shape, interpolation=method)
            for method in (None, cv2.INTER_NEAREST, cv2.INTER_LINEAR)
        )
        if any(_match(_as_cells(each, size), wanted) for each in resized):
            return True
    return False


def _match(one: np.ndarray, other: np.ndarray) -> bool:
    difference = one.astype(np.float32) - other
    grey, *colours = (np.abs(difference[..., band]) for band in range(3))
    if grey.max() > CELL_TOLERANCE or np.max(colours) > COLOUR_TOLERANCE:
        return False
    blocks = cv2.blur(difference[..., 1:], (COLOUR_BLOCK, COLOUR_BLOCK))
    if np.abs(blocks).max() > BLOCK_TOLERANCE:
        return False
    details = [_detail(each) for each in (difference, one, other)]
    changed, *own = map(np.linalg.norm, details)
    if changed > DETAIL_TOLERANCE * min(own):
        return False
    edges = grey[np.abs(details[1]) > EDGE]
    return not edges.size or grey.max() <= ROUNDING + OUTLIER * edges.mean()


def _cells(path: Path, size: tuple[int, int]) -> np.ndarray:
    with open_image(path) as image:
        return np.asarray(render(image, size=size, pixel_range=value_range(image)).convert('YCbCr'))


def _pixels(path: Path) -> np.ndarray:
    with open_image(path) as image:
        return np.asarray(render(image, pixel_range=value_range(image)))


def _as_cells(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    image = Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BILINEAR)
    return np.asarray(image.convert('YCbCr'))


def _detail(cells: np.ndarray) -> np.ndarray:
    return cv2.Laplacian(cells[..., 0].astype(np.float32), cv2.CV_32F)
