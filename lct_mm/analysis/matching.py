"""Matches detections to objects by COCO's rules. Matches are kept by image, for resampling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..inference.boxes import areas, box_iou, intersections
from .base import ImageRecord

#: The IoU thresholds over which COCO averages its AP.
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
#: The recalls at which COCO samples the precision.
RECALL_STEPS = np.linspace(0, 1, 101)
#: In place of an object's index, this marks a detection that matches no object.
FALSE_POSITIVE = -1
#: In place of an object's index, this marks a detection in a crowd region, which does not count.
IGNORED = -2


@dataclass(frozen=True)
class DetectionRecord(ImageRecord):
    #: The ``boxes`` and ``labels`` of the objects.
    truth: dict[str, Any]
    #: The ``boxes``, ``scores`` and ``labels`` of the detections, best first.
    detections: dict[str, Any]
    #: The result of :func:`match_detections`.
    matches: np.ndarray


def match_detections(
    truth: dict[str, Any], crowds: dict[str, Any], detections: dict[str, Any]
) -> np.ndarray:
    """Match one image's detections, which are sorted best first, to its objects.

    Each detection in turn takes the unmatched object of its class that it overlaps most.

    Returns:
        A (IoU thresholds, detections) array of object indices, ``FALSE_POSITIVE`` and ``IGNORED``.
    """
    boxes = detections['boxes']
    labels = detections['labels'][:, None]
    ious = box_iou(boxes, truth['boxes']) * (labels == truth['labels'])
    inside = intersections(boxes, crowds['boxes']) * (labels == crowds['labels'])
    in_crowd = inside.max(axis=1, initial=0) / areas(boxes).clip(1e-9) >= IOU_THRESHOLDS[:, None]
    matches = np.where(in_crowd, IGNORED, FALSE_POSITIVE).astype(np.int32)
    is_unmatched = np.ones((len(IOU_THRESHOLDS), len(truth['boxes'])), bool)
    for index in np.flatnonzero(ious.max(axis=1, initial=0) >= IOU_THRESHOLDS[0]):
        candidate_ious = ious[index] * is_unmatched
        best = candidate_ious.argmax(axis=1)
        is_match = candidate_ious.max(axis=1) >= IOU_THRESHOLDS
        matches[is_match, index] = best[is_match]
        is_unmatched[is_match, best[is_match]] = False
    return matches


class ClassMatches:
    """One class's detections over all images, best first.

    Args:
        object_counts: (images,): the number of this class's objects in each image.
        images: (detections,): the index of each detection's image.
        scores: (detections,): each detection's score.
        matches: (IoU thresholds, detections), as :func:`match_detections` gives them.
    """

    def __init__(
        self, object_counts: np.ndarray, images: np.ndarray, scores: np.ndarray, matches: np.ndarray
    ) -> None:
        self.object_counts = object_counts
        self.images = images
        self.scores = scores
        self.matches = matches
        self._matched = [np.flatnonzero(row >= 0) for row in matches]
        self._ignored = [np.flatnonzero(row == IGNORED) for row in matches]
        # Detections after the last true positive cannot change the AP.
        self._last_matched = max(indices.max(initial=0) for indices in self._matched)

    def average_precision(self, counts: np.ndarray) -> np.ndarray:
        """Return COCO's AP as a (resamples, IoU thresholds) array.

        ``counts`` is (resamples, images), and says how often each resample holds each image.
        """
        weights = counts[:, self.images[: self._last_matched + 1]]
        detections_so_far = weights.cumsum(axis=1)
        positives = (counts @ self.object_counts).clip(1)[:, None]
        ap = np.zeros((len(counts), len(IOU_THRESHOLDS)))
        for column, (matched, ignored) in enumerate(zip(self._matched, self._ignored, strict=True)):
            hits = weights[:, matched].cumsum(axis=1)
            skipped = np.pad(counts[:, self.images[ignored]].cumsum(axis=1), ((0, 0), (1, 0)))
            counted = detections_so_far[:, matched] - skipped[:, ignored.searchsorted(matched)]
            precision = hits / counted.clip(1)
            # COCO uses the best precision at each recall or any higher one.
            envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
            # Each true positive is weighted by the number of recall steps that it passes.
            steps = np.diff(RECALL_STEPS.searchsorted(hits / positives, 'right'), prepend=0)
            ap[:, column] = (envelope * steps).sum(axis=1) / len(RECALL_STEPS)
        return ap


def group_by_class(records: Sequence[DetectionRecord], class_count: int) -> list[ClassMatches]:
    """Return the matched detections of all images, regrouped into one entry for each label."""
    scores = np.concatenate([record.detections['scores'] for record in records])
    labels = np.concatenate([record.detections['labels'] for record in records])
    matches = np.concatenate([record.matches for record in records], axis=1)
    detection_counts = [len(record.detections['scores']) for record in records]
    images = np.repeat(range(len(records)), detection_counts)
    object_counts = np.array(
        [np.bincount(record.truth['labels'], minlength=class_count) for record in records]
    )
    order = np.lexsort((-scores, labels))
    indices_by_label = np.split(order, labels[order].searchsorted(range(1, class_count)))
    return [
        ClassMatches(object_counts[:, label], images[indices], scores[indices], matches[:, indices])
        for label, indices in enumerate(indices_by_label)
    ]
