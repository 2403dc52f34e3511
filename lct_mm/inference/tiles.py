"""Cuts a large image into overlapping tiles, and merges the tiles' predictions."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .boxes import areas, intersections

#: Left, top, right and bottom.
Window = tuple[int, int, int, int]

#: Neighbouring tiles overlap by at least this fraction of their side.
MIN_TILE_OVERLAP = 0.25
#: Two tiles' boxes of one class are the same object if they overlap by more than this.
DUPLICATE_OVERLAP = 0.5
#: A box this near a tile's edge, as a fraction of the tile's side, may have been cut off by it.
EDGE_MARGIN = 0.01


def tile_windows(height: int, width: int, side: int) -> list[Window]:
    """Return overlapping tiles of at most ``side`` pixels that cover an image, row by row."""
    rows = _tile_spans(height, side)
    columns = _tile_spans(width, side)
    return [(left, top, right, bottom) for top, bottom in rows for left, right in columns]


def join_masks(windows: Sequence[Window], parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Stitch the tiles' masks into one. Where tiles overlap, each fills the nearer half."""
    columns = _split_overlaps({(left, right) for left, _, right, _ in windows})
    rows = _split_overlaps({(top, bottom) for _, top, _, bottom in windows})
    _, _, width, height = windows[-1]
    mask = np.empty((height, width), parts[0]['mask'].dtype)
    for (left, top, right, bottom), part in zip(windows, parts, strict=True):
        x0, x1 = columns[left, right]
        y0, y1 = rows[top, bottom]
        mask[y0:y1, x0:x1] = part['mask'][y0 - top : y1 - top, x0 - left : x1 - left]
    return dict(mask=mask)


def join_boxes(windows: Sequence[Window], parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Merge the tiles' detections into the image's coordinates, best first, without duplicates.

    Of the boxes that different tiles give for one object, this keeps the best one that no tile's
    edge has cut off, or the best one if all are cut off.
    """
    boxes, scores, labels = (
        np.concatenate([part[key] for part in parts]) for key in ('boxes', 'scores', 'labels')
    )
    tile_boxes = np.array(windows)
    tile_of = np.repeat(range(len(parts)), [len(part['boxes']) for part in parts])
    window_of = tile_boxes[tile_of]
    boxes += window_of[:, [0, 1, 0, 1]]

    # A box is cut off if it reaches an edge of its tile that is not an edge of the image.
    image_width, image_height = tile_boxes.max(axis=0)[2:]
    is_inner_edge = window_of != (0, 0, image_width, image_height)
    edge_distances = (boxes - window_of) * (1, 1, -1, -1)
    margins = np.tile(EDGE_MARGIN * (window_of[:, 2:] - window_of[:, :2]), 2)
    is_cut = (is_inner_edge & (edge_distances < margins)).any(axis=1)

    # A box can have duplicates only in the tiles that overlap its own tile.
    boxes_in_tile = [np.flatnonzero(tile_of == tile) for tile in range(len(parts))]
    boxes_near_tile = [
        np.concatenate([boxes_in_tile[tile] for tile in np.flatnonzero(overlaps_tile)])
        for overlaps_tile in intersections(tile_boxes, tile_boxes) > 0
    ]

    box_areas = areas(boxes)
    kept = []
    is_candidate = np.ones(len(boxes), bool)
    # Whole boxes come before cut ones, and each kind is sorted by score.
    for best in np.lexsort((-scores, is_cut)):
        if not is_candidate[best]:
            continue
        kept.append(best)
        near = boxes_near_tile[tile_of[best]]
        is_rival = (labels[near] == labels[best]) & (tile_of[near] != tile_of[best])
        rivals = near[is_candidate[near] & is_rival]
        shared = intersections(boxes[[best]], boxes[rivals])[0]
        union = box_areas[rivals] + box_areas[best] - shared
        # A cut box is only a part of its object, so its overlap is relative to its own area.
        reference = np.where(is_cut[rivals], box_areas[rivals], union)
        is_candidate[rivals[shared > DUPLICATE_OVERLAP * reference]] = False
    kept.sort(key=lambda index: -scores[index])
    return dict(boxes=boxes[kept], scores=scores[kept], labels=labels[kept])


def _tile_spans(length: int, side: int) -> list[tuple[int, int]]:
    """Return the start and end of evenly spaced, overlapping tiles along one axis."""
    if length <= side:
        return [(0, length)]
    count = math.ceil((length - side) / (side * (1 - MIN_TILE_OVERLAP))) + 1
    starts = np.linspace(0, length - side, count, dtype=int).tolist()
    return [(start, start + side) for start in starts]


def _split_overlaps(spans: set[tuple[int, int]]) -> dict[tuple[int, int], tuple[int, int]]:
    """Map each (start, end) span to what remains of it when every overlap is split in half."""
    ordered = sorted(spans)
    middles = [(before[1] + after[0]) // 2 for before, after in pairwise(ordered)]
    return dict(zip(ordered, pairwise([0, *middles, ordered[-1][1]]), strict=True))
