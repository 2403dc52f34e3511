"""Analyses a segmenter's errors."""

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
    SIZE_NAMES,
    Analyzer,
    Example,
    Findings,
    ImageRecord,
    Row,
    mean_over_present,
    path_and_size,
    ratio,
    top_indices,
)
from .bootstrap import Scorer
from .precision_recall import PrecisionRecall

#: Probabilities are read from a grid of at most this many pixels a side.
GRID_SIDE = 128
#: Masks are subsampled to at most this many pixels a side, for the report's pictures.
PICTURE_SIDE = 400
#: The number of probability bins from which the precision-recall curves are made.
BINS = 20
#: A pixel within this distance of another label lies on a region's edge.
EDGE_WIDTH = 2
#: A pixel inside a region is suspect if the model gives another class more than this probability.
SUSPECT_PROBABILITY = 0.9
#: An image's labels are suspect if more than this fraction of its labelled pixels are.
MIN_SUSPECT_FRACTION = 0.01
ERROR_KINDS = ("on a region's edge", 'inside a region')


@dataclass(frozen=True)
class SegmentationRecord(ImageRecord):
    #: The number of pixels, by (true label, predicted label).
    confusion: Counter[tuple[int, int]]
    #: (classes, BINS, 2): for each class and each bin of its probability, the number of grid
    #: pixels that truly belong to another class, and the number that belong to this class.
    histogram: np.ndarray
    #: The result of :func:`_region_counts`.
    regions: np.ndarray
    #: The fraction of the labelled grid pixels that are suspect.
    suspect_fraction: float
    #: The ground truth and the prediction, as small PNGs.
    masks: tuple[bytes, bytes]


class SegmentationAnalyzer(Analyzer):
    """Analyses a semantic segmenter. Pixels with the ignored label count nowhere."""

    unit = 'pixels'
    max_score = 100

    def __init__(self, dataset: Any, model: Any) -> None:
        super().__init__(dataset, model)
        self.ignore_index = getattr(getattr(model, 'decode_head', None), 'ignore_index', 255)

    def observe(self, sample: Any) -> SegmentationRecord | None:
        class_count = len(self.classes)
        predicted = SegmentationResult.prediction_arrays(sample)['mask']
        labels = SegmentationResult.ground_truth_arrays(sample, class_count)
        if not labels or labels['mask'].shape != predicted.shape or 'seg_logits' not in sample:
            return None
        is_labelled = (labels['mask'] != self.ignore_index) & (labels['mask'] < class_count)
        truth = np.where(is_labelled, labels['mask'], class_count).astype(np.uint16)
        confusion = _count_pairs(truth[is_labelled], predicted[is_labelled], class_count)
        window = np.ones((2 * EDGE_WIDTH + 1, 2 * EDGE_WIDTH + 1), np.uint8)
        is_inside = cv2.dilate(truth, window) == cv2.erode(truth, window)
        is_wrong = is_labelled & (truth != predicted)

        # A softmax over every pixel would be slow, so only a grid's labelled pixels are read.
        step = math.ceil(max(truth.shape) / GRID_SIDE)
        used = is_labelled[::step, ::step]
        probabilities = _probabilities(sample.seg_logits.data[..., ::step, ::step])[:, used]
        is_confident = probabilities.max(axis=0) > SUSPECT_PROBABILITY
        is_suspect = (is_wrong & is_inside)[::step, ::step][used] & is_confident
        path, size = path_and_size(sample)
        return SegmentationRecord(
            path=path,
            size=size,
            confusion=confusion,
            histogram=_probability_histogram(probabilities, truth[::step, ::step][used]),
            regions=_region_counts(truth, {label for label, _ in confusion}, is_wrong, is_inside),
            suspect_fraction=ratio(is_suspect.sum(), is_suspect.size) or 0,
            masks=(_to_small_png(truth), _to_small_png(predicted)),
        )

    def scorer(self, records: Sequence[SegmentationRecord]) -> Scorer:
        """Return a function that computes aAcc, mIoU and mAcc on resamples of the images."""
        pixel_counts = self._pixel_counts(records)

        def scores(counts: np.ndarray) -> dict[str, np.ndarray]:
            correct, labelled, predicted = counts @ pixel_counts
            union = labelled + predicted - correct
            return dict(
                aAcc=100 * correct.sum(axis=1) / labelled.sum(axis=1).clip(1),
                mIoU=100 * mean_over_present(correct / union.clip(1), union > 0),
                mAcc=100 * mean_over_present(correct / labelled.clip(1), labelled > 0),
            )

        return scores

    def explain(self, records: Sequence[SegmentationRecord]) -> Findings:
        pixel_counts = self._pixel_counts(records)
        confusion: Counter[tuple[int, int]] = Counter()
        for record in records:
            confusion.update(record.confusion)
        regions = np.sum([record.regions for record in records], axis=0)
        return Findings(
            per_class=self._class_rows(pixel_counts),
            confusion=confusion,
            curves=_class_curves(records),
            threshold=None,
            errors=dict(zip(ERROR_KINDS, regions[:, 2:].sum(axis=0).tolist(), strict=True)),
            by_size=_size_rows(regions),
            worst=_worst_images(records, pixel_counts),
            suspects=_suspect_images(records),
        )

    def _pixel_counts(self, records: Sequence[SegmentationRecord]) -> np.ndarray:
        """Return the numbers of correct, labelled and predicted pixels, as (3, images, classes)."""
        pixel_counts = np.zeros((3, len(records), len(self.classes)))
        correct, labelled, predicted = pixel_counts
        for image, record in enumerate(records):
            for (true_label, predicted_label), pixels in record.confusion.items():
                labelled[image, true_label] += pixels
                predicted[image, predicted_label] += pixels
                if true_label == predicted_label:
                    correct[image, true_label] += pixels
        return pixel_counts

    def _class_rows(self, pixel_counts: np.ndarray) -> list[Row]:
        """Return each class's table row, given the result of :meth:`_pixel_counts`."""
        by_class = pixel_counts.sum(axis=1).T
        return [
            {
                'class': name,
                'pixels': int(labelled),
                'IoU': ratio(correct, labelled + predicted - correct),
                'precision': ratio(correct, predicted),
                'recall': ratio(correct, labelled),
            }
            for name, (correct, labelled, predicted) in zip(self.classes, by_class, strict=True)
        ]


def _count_pairs(
    truth: np.ndarray, predicted: np.ndarray, class_count: int
) -> Counter[tuple[int, int]]:
    """Return how often each (true label, predicted label) occurs in two flat arrays of labels."""
    cells = np.bincount(truth.astype(int) * class_count + predicted)
    return Counter(
        {divmod(int(cell), class_count): int(cells[cell]) for cell in cells.nonzero()[0]}
    )


def _probabilities(logits: torch.Tensor) -> np.ndarray:
    """Return (classes, height, width) probabilities for mmseg's ``seg_logits``."""
    logits = logits.float().nan_to_num()
    if len(logits) == 1:
        # For a binary head with one channel, mmseg has already applied the sigmoid.
        return torch.cat([1 - logits, logits]).cpu().numpy()
    return logits.softmax(0).cpu().numpy()


def _probability_histogram(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return ``SegmentationRecord.histogram``, for (classes, pixels) probabilities and labels."""
    class_count = len(probabilities)
    labels = np.arange(class_count)[:, None]
    bins = np.minimum((probabilities * BINS).astype(int), BINS - 1)
    flat_index = 2 * (BINS * labels + bins) + (truth == labels)
    histogram = np.bincount(flat_index.ravel(), minlength=class_count * BINS * 2)
    return histogram.reshape(class_count, BINS, 2).astype(np.uint16)


def _region_counts(
    truth: np.ndarray, labels: set[int], is_wrong: np.ndarray, is_inside: np.ndarray
) -> np.ndarray:
    """Count the connected regions of these labels in the ground truth, and their errors.

    Returns:
        A (3, 4) array with a row for small, medium and large regions. Its columns are the number
        of regions, their pixels, their wrong pixels on an edge, and their wrong pixels inside.
    """
    totals = np.zeros((len(SIZE_NAMES), 4), int)
    for label in labels:
        is_label = (truth == label).view(np.uint8)
        count, region_ids, stats, _ = cv2.connectedComponentsWithStats(is_label)
        pixels = stats[:, cv2.CC_STAT_AREA]
        edge_errors = np.bincount(region_ids[is_wrong & ~is_inside], minlength=count)
        inside_errors = np.bincount(region_ids[is_wrong & is_inside], minlength=count)
        rows = np.stack([np.ones(count, int), pixels, edge_errors, inside_errors], axis=1)
        # Region 0 is everything that has another label, so it is left out.
        np.add.at(totals, np.digitize(pixels[1:], SIZE_LIMITS), rows[1:])
    return totals


def _to_small_png(mask: np.ndarray) -> bytes:
    """Return a mask as a 16-bit PNG, subsampled to at most ``PICTURE_SIDE`` pixels a side."""
    step = math.ceil(max(mask.shape) / PICTURE_SIDE)
    buffer = io.BytesIO()
    Image.fromarray(mask[::step, ::step].astype(np.uint16)).save(buffer, 'PNG')
    return buffer.getvalue()


def _class_curves(records: Sequence[SegmentationRecord]) -> dict[int, dict[str, list[float]]]:
    """Return the points of a precision-recall curve for each label that occurs on the grid."""
    # Starting from 64-bit zeros keeps the sum of the 16-bit histograms from overflowing.
    histogram = sum((record.histogram for record in records), np.zeros((1, 1, 1), int))
    bin_starts = np.arange(BINS) / BINS
    curves = {}
    for label, (negatives, positives) in enumerate(histogram.transpose(0, 2, 1)):
        if positives.any():
            curve = PrecisionRecall.from_scores(bin_starts, positives, negatives, positives.sum())
            curves[label] = curve.points()
    return curves


def _size_rows(regions: np.ndarray) -> list[Row]:
    """Return the table rows for small, medium and large regions, from :func:`_region_counts`."""
    rows = []
    for name, (count, pixels, *errors) in zip(SIZE_NAMES, regions.tolist(), strict=True):
        recall = ratio(pixels - sum(errors), pixels)
        errors_by_kind = dict(zip(ERROR_KINDS, errors, strict=True))
        rows.append(dict(size=name, regions=count, recall=recall, **errors_by_kind))
    return rows


def _worst_images(records: Sequence[SegmentationRecord], pixel_counts: np.ndarray) -> list[Example]:
    """Return the images in which the largest fraction of the labelled pixels is wrong."""
    correct, labelled, _ = pixel_counts.sum(axis=2)
    error_rates = np.where(labelled > 0, 1 - correct / labelled.clip(1), 0)
    return [
        _example(records[index], f'{error_rates[index]:.0%} of the pixels are wrong.')
        for index in top_indices(error_rates)
    ]


def _suspect_images(records: Sequence[SegmentationRecord]) -> list[Example]:
    """Return the images in which the model confidently contradicts the largest share of labels."""
    fractions = [record.suspect_fraction for record in records]
    return [
        _example(records[index], f'The model is sure that {fractions[index]:.0%} are mislabelled.')
        for index in top_indices(fractions)
        if fractions[index] > MIN_SUSPECT_FRACTION
    ]


def _example(record: SegmentationRecord, note: str) -> Example:
    """Return an image for the report, with its two masks decoded from the record's PNGs."""
    truth, prediction = (np.asarray(Image.open(io.BytesIO(png))) for png in record.masks)
    return Example(record, note, dict(mask=truth), dict(mask=prediction))
