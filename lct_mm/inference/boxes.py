"""The geometry of boxes, as (count, 4) arrays of left, top, right and bottom."""

import numpy as np


def areas(boxes: np.ndarray) -> np.ndarray:
    return np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)


def intersections(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """The area that each of these boxes shares with each of those."""
    starts = np.maximum(these[:, None, :2], those[:, :2])
    return np.prod((np.minimum(these[:, None, 2:], those[:, 2:]) - starts).clip(0), axis=2)


def overlaps(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Their intersections over their unions."""
    shared = intersections(these, those)
    return shared / (areas(these)[:, None] + areas(those) - shared).clip(1e-9)
