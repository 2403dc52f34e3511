"""Cuts a large image into overlapping tiles, and joins what was found in them."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .boxes import areas, intersections

#: Left, top, right and bottom.
Window = tuple[int, int, int, int]

#: The fraction of a tile that its neighbour shares, at least.
OVERLAP = 0.25
#: The overlap from which two tiles' boxes are one object.
SAME_OBJECT = 0.5
#: A box this near a tile's edge, as a fraction of the tile, may go on beyond it.
EDGE = 0.01


def tile_windows(height: int, width: int, side: int) -> list[Window]:
    rows, columns = _spans(height, side), _spans(width, side)
    return [(left, top, right, bottom) for top, bottom in rows for left, right in columns]


def join_masks(windows: Sequence[Window], parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Each pixel comes from the tile in which it is farthest from the edges."""
    columns, rows = (_owned({each[axis::2] for each in windows}) for axis in (0, 1))
    mask = np.empty(windows[-1][:1:-1], parts[0]['mask'].dtype)
    for (left, top, right, bottom), part in zip(windows, parts, strict=True):
        (x0, x1), (y0, y1) = columns[left, right], rows[top, bottom]
        mask[y0:y1, x0:x1] = part['mask'][y0 - top : y1 - top, x0 - left : x1 - left]
    return dict(mask=mask)


def join_boxes(windows: Sequence[Window], parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Keep one box of each object: the best that no tile's edge has cut, if there is one."""
    boxes, scores, labels = (
        np.concatenate([part[key] for part in parts]) for key in ('boxes', 'scores', 'labels')
    )
    tiles = np.repeat(range(len(parts)), [len(part['boxes']) for part in parts])
    frames = np.array(windows)[tiles]
    boxes += frames[:, [0, 1, 0, 1]]
    margin = np.tile(EDGE * (frames[:, 2:] - frames[:, :2]), 2)
    inner = frames != (0, 0, *np.max(windows, axis=0)[2:])
    cut = (inner & ((boxes - frames) * (1, 1, -1, -1) < margin)).any(axis=1)
    sizes = areas(boxes)

    # Only a box of another tile that overlaps this one's can be the same object.
    members = [np.flatnonzero(tiles == tile) for tile in range(len(parts))]
    corners = np.array(windows)
    touches = intersections(corners, corners) > 0
    neighbours = [np.concatenate([members[t] for t in np.flatnonzero(row)]) for row in touches]
    kept, is_waiting = [], np.ones(len(boxes), bool)
    for best in np.lexsort((-scores, cut)):
        if not is_waiting[best]:
            continue
        kept.append(best)
        rest = neighbours[tiles[best]]
        rest = rest[
            is_waiting[rest] & (labels[rest] == labels[best]) & (tiles[rest] != tiles[best])
        ]
        shared = intersections(boxes[[best]], boxes[rest])[0]
        whole = np.where(cut[rest], sizes[rest], sizes[rest] + sizes[best] - shared)
        is_waiting[rest[shared > SAME_OBJECT * whole]] = False
    kept.sort(key=lambda index: -scores[index])
    return dict(boxes=boxes[kept], scores=scores[kept], labels=labels[kept])


def _spans(length: int, side: int) -> list[tuple[int, int]]:
    if length <= side:
        return [(0, length)]
    count = math.ceil((length - side) / (side * (1 - OVERLAP))) + 1
    return [(at, at + side) for at in np.linspace(0, length - side, count, dtype=int).tolist()]


def _owned(spans: set[tuple[int, ...]]) -> dict[tuple[int, ...], tuple[int, int]]:
    """Each span's part, up to the middle of its overlaps."""
    ordered = sorted(spans)
    middles = [(before[1] + after[0]) // 2 for before, after in pairwise(ordered)]
    return dict(zip(ordered, pairwise([0, *middles, ordered[-1][1]]), strict=True))
