"""Paints an image's polygons as a mask of class numbers."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_mask

from ...common.errors import MALFORMED_CONTENT_ERRORS, as_input_error
from ..formats import shapes
from ..formats.records import Sample
from ..voc import IGNORE_INDEX


def regions(sample: Sample, class_ids: Mapping[str, int]) -> list[tuple]:
    """Return a (class number, outline) pair for each object of a sample, for :func:`paint`.

    An ignored object or an unknown class gets 255. An object with only a box gets None, and its
    box as the outline.
    """
    pairs: list[tuple] = []
    for instance in sample.instances:
        if instance.outline:
            label = IGNORE_INDEX if instance.ignored else class_ids.get(instance.name, IGNORE_INDEX)
            pairs.append((label, instance.outline))
        else:
            pairs.append((None, [shapes.rectangle(instance.box)]))
    return pairs


def paint(outlines: Sequence[tuple], size: tuple[int, int], image: Path | str) -> np.ndarray:
    """Paint the pairs from :func:`regions` as a mask of class numbers, on a background of 0.

    Plain boxes are painted first, as ignored pixels. A later shape covers an earlier one, unless
    the earlier one lies mostly inside it: a facade does not cover its windows. ``image`` is the
    name for error messages.
    """
    mask = np.zeros(size, np.uint8, order='F')  # pycocotools also decodes to column-major order.
    with as_input_error(
        MALFORMED_CONTENT_ERRORS, f'A mask of {image} cannot be painted', 'Correct its labels.'
    ):
        labels = []
        runs = []
        for label, outline in outlines:
            if label is None:
                mask[shapes.to_mask(outline, *size)] = IGNORE_INDEX
            else:
                labels.append(label)
                runs.append(shapes.to_runs(outline, *size))
        for index in _painting_order(runs):
            mask[shapes.to_mask(runs[index], *size)] = labels[index]
    return np.ascontiguousarray(mask)


def _painting_order(runs: list[dict]) -> list[int]:
    """Return the indices of run-length encoded shapes in the order in which to paint them.

    Shapes that lie mostly inside a larger one come last, from the largest to the smallest. The
    others keep their order.
    """
    if not runs:
        return []
    areas = np.array([coco_mask.area(shape) for shape in runs], int)
    # With `iscrowd` set, entry (i, j) is the fraction of shape i that lies inside shape j.
    fractions = coco_mask.iou(runs, runs, [True] * len(runs))
    is_nested = ((fractions > 0.5) & (areas[:, None] < areas)).any(axis=1)
    outer = np.flatnonzero(~is_nested).tolist()
    nested = np.flatnonzero(is_nested).tolist()
    return outer + sorted(nested, key=lambda index: -areas[index])
