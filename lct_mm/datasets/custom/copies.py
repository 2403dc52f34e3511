"""Finds duplicates: files that show the same photo, even if it was re-encoded or resized.

Thumbnails select the candidate pairs. A pair is then compared on a grid of *cells*, each the mean
of a few pixels, because JPEG leaves such means nearly unchanged.
"""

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

#: Thumbnails that differ by more grey levels than this at any pixel show different photos.
THUMBNAIL_TOLERANCE = 20
#: An image is compared with at most this many of its nearest neighbours.
MAX_NEIGHBOURS = 12
#: The search around an image stops when this many neighbours have proved to be different photos.
MAX_MISMATCHES = 4
#: A pair is compared on a coarse grid and then on a fine one, with at most this many cells a side.
GRID_SIDES = (64, 640)
#: The smallest side of a cell, in pixels.
MIN_CELL_SIDE = 3
#: The number of decoded grids that are kept in memory.
CACHED_GRIDS = 128
#: The most grey levels by which a cell may differ. One changed letter on a slide exceeds this.
CELL_TOLERANCE = 22
#: The most levels by which a cell's chroma (Cb or Cr) may differ.
COLOUR_TOLERANCE = 40
#: JPEG blurs colours at edges, but keeps their mean over a block of this many cells a side.
COLOUR_BLOCK_SIDE = 4
#: The most levels by which the mean chroma of such a block may differ.
BLOCK_TOLERANCE = 7
#: The fraction of the fine detail that may differ. Faint textures differ in nothing else.
DETAIL_TOLERANCE = 0.5
#: A cell lies on an edge if the magnitude of its Laplacian exceeds this.
EDGE_THRESHOLD = 16
#: Encoding disturbs every edge, while an edit changes one place. So no cell may differ by more than
#: this many times the mean difference at the edges, plus `ROUNDING_TOLERANCE`.
MAX_OUTLIER_RATIO = 20
#: The grey levels that are allowed for rounding.
ROUNDING_TOLERANCE = 5


def find_copies(images: Mapping[Path, Fingerprint], reader: FileReader) -> DisjointSet:
    """Return the images' digests in disjoint sets, with one set for each distinct photo.

    ``reader`` supplies the progress display, and the cache that keeps each pair's result.
    """
    cache = reader.cache
    files = {image.digest: path for path, image in images.items()}
    digests = sorted(files)
    photos = DisjointSet(digests)
    if not digests:
        return photos
    points = as_points([images[files[digest]].thumbnail for digest in digests])
    tree = KDTree(points)
    nearest = tree.query(
        points, MAX_NEIGHBOURS + 1, p=np.inf, distance_upper_bound=THUMBNAIL_TOLERANCE + 1
    )[1]
    # In the tree's order similar images follow one another, so their grids are still cached.
    candidates = tree.indices[nearest[tree.indices, 1] < len(digests)]
    read_cells = lru_cache(CACHED_GRIDS)(_read_cells)
    for index in reader.progress(candidates, 'Comparing similar images', len(candidates)):
        digest = digests[index]
        mismatches = 0
        near = nearest[index][nearest[index] < len(digests)]
        distances = np.linalg.norm(points[near].astype(int) - points[index], axis=1)
        for neighbour_index in near[distances.argsort(kind='stable')]:
            neighbour = digests[neighbour_index]
            if mismatches == MAX_MISMATCHES or photos.connected(digest, neighbour):
                continue
            key = ' '.join(sorted((digest, neighbour)))
            is_copy = cache.get(key)
            if is_copy is None:
                pair = {path: images[path] for path in (files[digest], files[neighbour])}
                is_copy = are_copies(pair, read_cells)
                cache.put(key, is_copy)
            if is_copy:
                photos.merge(digest, neighbour)
            else:
                mismatches += 1
    cache.save()
    return photos


def as_points(thumbnails: list[bytes]) -> np.ndarray:
    """Return thumbnails of one size as a uint8 array, with one row for each."""
    return np.frombuffer(b''.join(thumbnails), np.uint8).reshape(len(thumbnails), -1)


def are_copies(pair: Mapping[Path, Fingerprint], read_cells: Callable | None = None) -> bool:
    """Return True if two image files show the same photo.

    ``read_cells`` may be a caching version of :func:`_read_cells`.
    """
    read_cells = read_cells or _read_cells
    frames = [image.frames[0] for image in pair.values()]
    sides = np.min(frames, axis=0) / MIN_CELL_SIDE
    sizes = [
        tuple(np.ceil(sides * min(1, limit / sides.max())).astype(int).tolist())
        for limit in GRID_SIDES
    ]
    first, second = pair
    if all(_cells_match(read_cells(first, size), read_cells(second, size)) for size in sizes):
        return True
    return frames[0] != frames[1] and _is_aliased_copy(list(pair), sizes[-1])


def _is_aliased_copy(paths: list[Path], size: tuple[int, int]) -> bool:
    """Return True if either image is the other resized without smoothing.

    Such a resize skips pixels and so changes the cells' means. The usual methods are therefore
    repeated here, and each result is compared on a grid of ``size`` cells.
    """
    for source, target in permutations(map(_read_pixels, paths)):
        wanted = _as_cells(target, size)
        shape = target.shape[1::-1]
        resized = (
            np.asarray(Image.fromarray(source).resize(shape, Image.Resampling.NEAREST))
            if method is None
            else cv2.resize(source, shape, interpolation=method)
            for method in (None, cv2.INTER_NEAREST, cv2.INTER_LINEAR)
        )
        if any(_cells_match(_as_cells(pixels, size), wanted) for pixels in resized):
            return True
    return False


def _cells_match(first: np.ndarray, second: np.ndarray) -> bool:
    """Return True if two YCbCr grids differ by no more than re-encoding would explain."""
    difference = first.astype(np.float32) - second
    grey, *colours = (np.abs(difference[..., band]) for band in range(3))
    if grey.max() > CELL_TOLERANCE or np.max(colours) > COLOUR_TOLERANCE:
        return False
    blocks = cv2.blur(difference[..., 1:], (COLOUR_BLOCK_SIDE, COLOUR_BLOCK_SIDE))
    if np.abs(blocks).max() > BLOCK_TOLERANCE:
        return False
    change_detail, first_detail, second_detail = map(_laplacian, (difference, first, second))
    least_detail = min(np.linalg.norm(first_detail), np.linalg.norm(second_detail))
    if np.linalg.norm(change_detail) > DETAIL_TOLERANCE * least_detail:
        return False
    edges = grey[np.abs(first_detail) > EDGE_THRESHOLD]
    return not edges.size or grey.max() <= ROUNDING_TOLERANCE + MAX_OUTLIER_RATIO * edges.mean()


def _read_cells(path: Path, size: tuple[int, int]) -> np.ndarray:
    """Return an image file as a YCbCr grid of ``size`` (rows, columns) cells."""
    with open_image(path) as image:
        return np.asarray(render(image, size=size, pixel_range=value_range(image)).convert('YCbCr'))


def _read_pixels(path: Path) -> np.ndarray:
    """Return an image file's upright pixels at full size, in 8-bit grey or RGB."""
    with open_image(path) as image:
        return np.asarray(render(image, pixel_range=value_range(image)))


def _as_cells(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return decoded pixels as a YCbCr grid of ``size`` (rows, columns) cells."""
    image = Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BILINEAR)
    return np.asarray(image.convert('YCbCr'))


def _laplacian(cells: np.ndarray) -> np.ndarray:
    """Return the Laplacian of a grid's brightness, which measures its fine detail."""
    return cv2.Laplacian(cells[..., 0].astype(np.float32), cv2.CV_32F)
