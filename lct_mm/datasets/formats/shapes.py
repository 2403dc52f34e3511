"""Converts the shapes that labelling tools draw to COCO polygons and run-length encodings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

#: The corners' coordinates in one flat list: x, y, x, y...
Polygon = list[float]
ELLIPSE_CORNERS = 64


def bounds(polygons: Sequence[Polygon]) -> list[float]:
    """Return the box (left, top, right, bottom) that encloses all the polygons."""
    xs = [x for polygon in polygons for x in polygon[0::2]]
    ys = [y for polygon in polygons for y in polygon[1::2]]
    return [min(xs), min(ys), max(xs), max(ys)]


def rectangle(box: Sequence[float], degrees: float = 0) -> Polygon:
    """Return a box's corners as a polygon, rotated clockwise about the box's centre."""
    return _fit_to_box(np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]), box, degrees)


def ellipse(box: Sequence[float], degrees: float = 0) -> Polygon:
    """Return a polygon for the ellipse inside a box, rotated clockwise about the box's centre."""
    return _fit_to_box(
        np.exp(2j * np.pi * np.arange(ELLIPSE_CORNERS) / ELLIPSE_CORNERS), box, degrees
    )


def _fit_to_box(unit: np.ndarray, box: Sequence[float], degrees: float) -> Polygon:
    """Stretch complex points from the square [-1, 1] x [-1, 1] onto a box, and rotate them."""
    left, top, right, bottom = box
    points = (unit.real * (right - left) + 1j * unit.imag * (bottom - top)) / 2
    points = points * np.exp(1j * np.radians(degrees)) + complex(left + right, top + bottom) / 2
    return np.stack([points.real, points.imag], 1).round(4).ravel().tolist()


def from_patch(
    patch: np.ndarray, left: int, top: int, size: tuple[int, int]
) -> tuple[list[float], dict[str, Any]]:
    """Return the box and the run-length encoding of a mask that covers a part of an image.

    Args:
        patch: The mask, which is non-zero inside the object.
        left: The image column of the patch's first column.
        top: The image row of the patch's first row.
        size: The image's height and width. Pixels outside the image are dropped.
    """
    rows, columns = np.nonzero(patch)
    rows, columns = rows + top, columns + left
    inside = (rows >= 0) & (rows < size[0]) & (columns >= 0) & (columns < size[1])
    full_mask = np.zeros(size, np.uint8, order='F')
    full_mask[rows[inside], columns[inside]] = 1
    runs = coco_mask.encode(full_mask)
    x, y, width, height = coco_mask.toBbox(runs).tolist()
    return [x, y, x + width, y + height], dict(runs, counts=runs['counts'].decode())


def to_runs(outline: Any, height: int, width: int) -> dict[str, Any]:
    """Convert COCO polygons or run lengths to COCO's compressed run-length encoding."""
    if not isinstance(outline, list):
        is_uncompressed = isinstance(outline['counts'], list)
        return coco_mask.frPyObjects(outline, height, width) if is_uncompressed else outline
    # Polygons of fewer than three points are dropped: pycocotools would take two points for a box.
    if polygons := [list(polygon) for polygon in outline if len(polygon) >= 6]:
        return coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))
    return coco_mask.encode(np.zeros((height, width), np.uint8, order='F'))


def to_mask(outline: Any, height: int, width: int) -> np.ndarray:
    """Convert COCO polygons or run lengths to a boolean mask."""
    return coco_mask.decode(to_runs(outline, height, width)).view(bool)
