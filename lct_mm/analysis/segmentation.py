"""Where a segmenter goes wrong."""

import io
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image

from ..inference.results import SegmentationResult
from .base import (
    SIZE_LIMITS,
    SIZES,
    Analyzer,
    Example,
    Findings,
    Record,
    highest,
    mean_over_present,
    ratio,
    source_of,
)
from .bootstrap import Scorer
from .precision_recall import PrecisionRecall

#: The curves and pictures come from a grid of this many pixels a side, at most.
CURVE_SIDE, PICTURE_SIDE = 128, 400
BINS = 20
#: The pixels this near another label are a region's edge.
EDGE = 2
#: A label is in doubt where the model is this sure of another, over this much of the image.
SURE, MIN_DOUBTED = 0.9, 0.01
ERRORS = ("on a region's edge", 'inside a region')


@dataclass(frozen=True)
class Compared(Record):
    #: Pixels, by true and predicted label.
    confusion: Counter[tuple[int, int]]
    #: (classes, BINS, 2): the pixels of other classes and of this one, by its probability.
    histogram: np.ndarray
    #: (sizes, 4): the regions, their pixels, and of those the wrong ones of each kind.
    regions: np.ndarray
    doubted: float
    #: The labels and the prediction, as small PNGs.
    masks: tuple[bytes, bytes]


class SegmentationAnalyzer(Analyzer):
    unit, perfect = 'pixels', 100

    def __init__(self, dataset: Any, model: Any) -> None:
        super().__init__(dataset, model)
        self.ignored = getattr(getattr(model, 'decode_head', None), 'ignore_index', 255)

    def observe(self, sample: Any) -> Compared | None:
        count, found = len(self.classes), SegmentationResult.predicted(sample)['mask']
        labels = SegmentationResult.labelled(sample, count)
        if not labels or labels['mask'].shape != found.shape or 'seg_logits' not in sample:
            return None
        known = (labels['mask'] != self.ignored) & (labels['mask'] < count)
        truth = np.where(known, labels['mask'], count).astype(np.uint16)
        cells = np.bincount(truth[known].astype(int) * count + found[known])
        confusion = Counter({divmod(int(at), count): int(cells[at]) for at in cells.nonzero()[0]})
        window = np.ones((2 * EDGE + 1,) * 2, np.uint8)
        inside, wrong = (
            cv2.dilate(truth, window) == cv2.erode(truth, window),
            known & (truth != found),
        )

        grid = (slice(None, None, math.ceil(max(truth.shape) / CURVE_SIDE)),) * 2
        chances = _probabilities(sample.seg_logits.data[(..., *grid)])[:, known[grid]]
        own = truth[grid][known[grid]] == np.arange(count)[:, None]
        bins = np.minimum((chances * BINS).astype(int), BINS - 1) + BINS * np.arange(count)[:, None]
        histogram = np.bincount((2 * bins + own).ravel(), minlength=count * BINS * 2)
        doubted = (wrong & inside)[grid][known[grid]] & (chances.max(axis=0) > SURE)
        return Compared(
            *source_of(sample),
            confusion,
            histogram.reshape(count, BINS, 2).astype(np.uint16),
            _regions(truth, {label for label, _ in confusion}, wrong, inside),
            ratio(doubted.sum(), doubted.size) or 0,
            (_compress(truth), _compress(found)),
        )

    def scorer(self, records: Sequence[Compared]) -> Scorer:
        areas = self._areas(records)

        def scores(counts: np.ndarray) -> dict[str, np.ndarray]:
            both, labelled, predicted = counts @ areas
            either = labelled + predicted - both
            return dict(
                aAcc=100 * both.sum(axis=1) / labelled.sum(axis=1).clip(1),
                mIoU=100 * mean_over_present(both / either.clip(1), either > 0),
                mAcc=100 * mean_over_present(both / labelled.clip(1), labelled > 0),
            )

        return scores

    def explain(self, records: Sequence[Compared]) -> Findings:
        areas, confusion = self._areas(records), Counter[tuple[int, int]]()
        for each in records:
            confusion.update(each.confusion)
        histogram = sum((each.histogram for each in records), np.zeros((1, 1, 1), int))
        regions = np.sum([each.regions for each in records], axis=0)
        lows = np.arange(BINS) / BINS
        wrong = 1 - areas[0].sum(axis=1) / areas[1].sum(axis=1).clip(1)
        wrong *= areas[1].any(axis=1)
        return Findings(
            per_class=[
                {
                    'class': name,
                    'pixels': int(labelled),
                    'IoU': ratio(both, labelled + predicted - both),
                    'precision': ratio(both, predicted),
                    'recall': ratio(both, labelled),
                }
                for name, (both, labelled, predicted) in zip(
                    self.classes, areas.sum(axis=1).T, strict=True
                )
            ],
            confusion=confusion,
            curves={
                label: PrecisionRecall.of(lows, own, others, own.sum()).points()
                for label, (others, own) in enumerate(histogram.transpose(0, 2, 1))
                if own.any()
            },
            threshold=None,
            errors=dict(zip(ERRORS, regions[:, 2:].sum(axis=0).tolist(), strict=True)),
            by_size=[
                dict(size=name, regions=number, recall=ratio(pixels - sum(faults), pixels))
                | dict(zip(ERRORS, faults, strict=True))
                for name, (number, pixels, *faults) in zip(SIZES, regions.tolist(), strict=True)
            ],
            worst=[
                _example(records[i], f'{wrong[i]:.0%} of the pixels are wrong.')
                for i in highest(wrong)
            ],
            suspects=[
                _example(
                    records[i], f'The model is sure that {records[i].doubted:.0%} are mislabelled.'
                )
                for i in highest([each.doubted * (each.doubted > MIN_DOUBTED) for each in records])
            ],
        )

    def _areas(self, records: Sequence[Compared]) -> np.ndarray:
        """(3, images, classes): the pixels that are right, that are labelled, and predicted."""
        areas = np.zeros((3, len(records), len(self.classes)))
        for image, record in enumerate(records):
            for (truth, found), pixels in record.confusion.items():
                areas[:2, image, truth] += pixels * (truth == found), pixels
                areas[2, image, found] += pixels
        return areas


def _probabilities(logits: torch.Tensor) -> np.ndarray:
    logits = logits.float().nan_to_num()
    # mmseg has taken the sigmoid of a single logit already.
    return (
        (torch.cat([1 - logits, logits]) if len(logits) == 1 else logits.softmax(0)).cpu().numpy()
    )


def _regions(
    truth: np.ndarray, labels: set[int], wrong: np.ndarray, inside: np.ndarray
) -> np.ndarray:
    regions = np.zeros((len(SIZES), 4), int)
    for label in labels:
        count, parts, facts, _ = cv2.connectedComponentsWithStats((truth == label).view(np.uint8))
        pixels = facts[:, cv2.CC_STAT_AREA]
        faults = (np.bincount(parts[wrong & each], minlength=count) for each in (~inside, inside))
        rows = np.stack([np.ones(count, int), pixels, *faults], axis=1)
        np.add.at(regions, np.digitize(pixels[1:], SIZE_LIMITS), rows[1:])  # 0 is all the rest
    return regions


def _compress(mask: np.ndarray) -> bytes:
    step = math.ceil(max(mask.shape) / PICTURE_SIDE)
    Image.fromarray(mask[::step, ::step].astype(np.uint16)).save(content := io.BytesIO(), 'PNG')
    return content.getvalue()


def _example(record: Compared, note: str) -> Example:
    truth, found = (dict(mask=np.asarray(Image.open(io.BytesIO(each)))) for each in record.masks)
    return Example(record, note, truth, found)
