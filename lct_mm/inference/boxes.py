"""The geometry of boxes, as (count, 4) arrays of left, top, right and bottom."""

import numpy as np


def areas(boxes: np.ndarray) -> np.ndarray:
    return np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)


def intersections(boxes1: np.ndarray, boxes2: np.ndarray) -> np.ndarray:
    """Return the intersection area of every pair of boxes, as (len(boxes1), len(boxes2))."""
    top_left = np.maximum(boxes1[:, None, :2], boxes2[:, :2])
    bottom_right = np.minimum(boxes1[:, None, 2:], boxes2[:, 2:])
    return np.prod((bottom_right - top_left).clip(0), axis=2)


def box_iou(boxes1: np.ndarray, boxes2: np.ndarray) -> np.ndarray:
    """Return the intersection over union of every pair of boxes, as (len(boxes1), len(boxes2))."""
    shared = intersections(boxes1, boxes2)
    return shared / (areas(boxes1)[:, None] + areas(boxes2) - shared).clip(1e-9)
