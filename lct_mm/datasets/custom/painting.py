"""Paints an image's polygons as a mask of class numbers."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_mask

from ...common.errors import MALFORMED, as_input_error
from ..formats import shapes
from ..formats.records import Sample
from ..voc import IGNORE


def regions(item: Sample, numbers: Mapping[str, int]) -> list[tuple]:
    """Each label with its outline. A bare box has None for a label."""
    return [
        (IGNORE if each.ignored else numbers.get(each.name, IGNORE), each.outline)
        if each.outline
        else (None, [shapes.rectangle(each.box)])
        for each in item.instances
    ]


def paint(outlines: Sequence[tuple], size: tuple[int, int], image: Path | str) -> np.ndarray:
    """A later shape covers an earlier one, but a facade does not cover its own windows."""
    mask = np.zeros(size, np.uint8, order='F')  # column-major, like what pycocotools decodes
    with as_input_error(MALFORMED, f'A mask of {image} cannot be painted', 'Correct its labels.'):
        for box in (outline for label, outline in outlines if label is None):
            mask[shapes.to_mask(box, *size)] = IGNORE
        labels = [label for label, _ in outlines if label is not None]
        runs = [shapes.to_runs(each, *size) for label, each in outlines if label is not None]
        for at in _order(runs) if runs else ():
            mask[shapes.to_mask(runs[at], *size)] = labels[at]
    return np.ascontiguousarray(mask)


def _order(runs: list[dict]) -> list[int]:
    """A shape that lies mostly inside a larger one comes after it."""
    areas = np.array([coco_mask.area(each) for each in runs], int)
    fractions = coco_mask.iou(runs, runs, [True] * len(runs))  # of the row, inside the column
    nested = ((fractions > 0.5) & (areas[:, None] < areas)).any(axis=1)
    return sorted(range(len(runs)), key=lambda at: (nested[at], -areas[at] * nested[at]))
