"""The shapes that labelling tools draw, as COCO's polygons and run lengths."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

#: x, y, x, y...
Polygon = list[float]
ELLIPSE_CORNERS = 64


def bounds(polygons: Sequence[Polygon]) -> list[float]:
    xs, ys = ([each for polygon in polygons for each in polygon[axis::2]] for axis in (0, 1))
    return [min(xs), min(ys), max(xs), max(ys)]


def rectangle(box: Sequence[float], degrees: float = 0) -> Polygon:
    """A box's corners, turned clockwise about its centre."""
    return _placed(np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]), box, degrees)


def ellipse(box: Sequence[float], degrees: float = 0) -> Polygon:
    return _placed(np.exp(2j * np.pi * np.arange(ELLIPSE_CORNERS) / ELLIPSE_CORNERS), box, degrees)


def _placed(unit: np.ndarray, box: Sequence[float], degrees: float) -> Polygon:
    left, top, right, bottom = box
    points = (unit.real * (right - left) + 1j * unit.imag * (bottom - top)) / 2
    points = points * np.exp(1j * np.radians(degrees)) + complex(left + right, top + bottom) / 2
    return np.stack([points.real, points.imag], 1).round(4).ravel().tolist()


def from_patch(
    patch: np.ndarray, left: int, top: int, size: tuple[int, int]
) -> tuple[list[float], dict[str, Any]]:
    """The box and the run lengths of a mask that covers a part of an image."""
    rows, columns = np.nonzero(patch)
    rows, columns = rows + top, columns + left
    inside = (rows >= 0) & (rows < size[0]) & (columns >= 0) & (columns < size[1])
    whole = np.zeros(size, np.uint8, order='F')
    whole[rows[inside], columns[inside]] = 1
    runs = coco_mask.encode(whole)
    x, y, width, height = coco_mask.toBbox(runs).tolist()
    return [x, y, x + width, y + height], dict(runs, counts=runs['counts'].decode())


def to_runs(outline: Any, height: int, width: int) -> dict[str, Any]:
    """COCO's polygons or run lengths as its compressed run lengths."""
    if not isinstance(outline, list):
        is_crowd = isinstance(outline['counts'], list)
        return coco_mask.frPyObjects(outline, height, width) if is_crowd else outline
    # pycocotools would take two points for a box.
    if polygons := [list(polygon) for polygon in outline if len(polygon) >= 6]:
        return coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))
    return coco_mask.encode(np.zeros((height, width), np.uint8, order='F'))


def to_mask(outline: Any, height: int, width: int) -> np.ndarray:
    return coco_mask.decode(to_runs(outline, height, width)).view(bool)
