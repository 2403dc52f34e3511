"""Which detections are right, by COCO's rules, kept by image so that images can be resampled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..inference.boxes import areas, intersections, overlaps
from .base import Record

IOU_THRESHOLDS, RECALL_STEPS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
#: In place of an object's index: a false detection, and one inside a crowd, which does not count.
FALSE, IGNORED = -1, -2


@dataclass(frozen=True)
class Matched(Record):
    #: The ``boxes`` and ``labels`` of the objects, and those of the detections with their
    #: ``scores``, best first.
    truth: dict[str, Any]
    found: dict[str, Any]
    #: (thresholds, detections): the object that each has found.
    matches: np.ndarray


def match(truth: dict[str, Any], crowds: dict[str, Any], found: dict[str, Any]) -> np.ndarray:
    """In turn, each detection takes the free object of its class that it overlaps most."""
    boxes, labels = found['boxes'], found['labels'][:, None]
    ious = overlaps(boxes, truth['boxes']) * (labels == truth['labels'])
    inside = intersections(boxes, crowds['boxes']) * (labels == crowds['labels'])
    in_crowd = inside.max(axis=1, initial=0) / areas(boxes).clip(1e-9) >= IOU_THRESHOLDS[:, None]
    matches = np.where(in_crowd, IGNORED, FALSE).astype(np.int32)
    free = np.ones((len(IOU_THRESHOLDS), len(truth['boxes'])), bool)
    for index in np.flatnonzero(ious.max(axis=1, initial=0) >= IOU_THRESHOLDS[0]):
        offered = ious[index] * free
        best, taken = offered.argmax(axis=1), offered.max(axis=1) >= IOU_THRESHOLDS
        matches[taken, index] = best[taken]
        free[taken, best[taken]] = False
    return matches


class ClassMatches:
    """One class's detections over all images, best first."""

    def __init__(
        self, objects: np.ndarray, images: np.ndarray, scores: np.ndarray, matches: np.ndarray
    ) -> None:
        #: The number of its objects in each image, and each detection's image.
        self.objects, self.images = objects, images
        self.scores, self.matches = scores, matches
        self._right = [np.flatnonzero(each >= 0) for each in matches]
        self._ignored = [np.flatnonzero(each == IGNORED) for each in matches]
        self._last = max(each.max(initial=0) for each in self._right)

    def average_precision(self, counts: np.ndarray) -> np.ndarray:
        """(resamples, thresholds), where each image counts so many times."""
        weights = counts[:, self.images[: self._last + 1]]
        so_far, positives = weights.cumsum(axis=1), (counts @ self.objects).clip(1)[:, None]
        result = np.zeros((len(counts), len(IOU_THRESHOLDS)))
        for column, (right, ignored) in enumerate(zip(self._right, self._ignored, strict=True)):
            hits = weights[:, right].cumsum(axis=1)
            skipped = np.pad(counts[:, self.images[ignored]].cumsum(axis=1), ((0, 0), (1, 0)))
            precision = hits / (so_far[:, right] - skipped[:, ignored.searchsorted(right)]).clip(1)
            envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
            steps = np.diff(RECALL_STEPS.searchsorted(hits / positives, 'right'), prepend=0)
            result[:, column] = (envelope * steps).sum(axis=1) / len(RECALL_STEPS)
        return result


def by_class(records: Sequence[Matched], classes: int) -> list[ClassMatches]:
    scores, labels = (np.concatenate([r.found[k] for r in records]) for k in ('scores', 'labels'))
    images = np.repeat(range(len(records)), [len(each.found['scores']) for each in records])
    matches = np.concatenate([each.matches for each in records], axis=1)
    objects = np.array([np.bincount(each.truth['labels'], minlength=classes) for each in records])
    order = np.lexsort((-scores, labels))
    parts = np.split(order, labels[order].searchsorted(range(1, classes)))
    return [
        ClassMatches(objects[:, label], images[own], scores[own], matches[:, own])
        for label, own in enumerate(parts)
    ]
