"""The interface of each task's analyser, the findings that it returns, and shared helpers."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .bootstrap import Scorer

#: How many of the worst images, and of the likely label mistakes, are shown.
MAX_EXAMPLES = 8
#: COCO's names for the sizes of objects.
SIZE_NAMES = ('small', 'medium', 'large')
#: The areas, in pixels, at which medium and large objects begin.
SIZE_LIMITS = (32**2, 96**2)

#: One row of a table in the report, by column title.
Row = dict[str, Any]


@dataclass(frozen=True)
class ImageRecord:
    """What an analysis keeps of one test image. Each task's subclass adds its own fields."""

    path: str | None
    #: The original image's height and width.
    size: tuple[int, int] | None


@dataclass(frozen=True)
class Example:
    """An image that the report shows, with its ground truth beside the prediction."""

    record: ImageRecord
    #: The caption, which says what is wrong.
    note: str
    #: The ground truth, as the arrays of the task's ``Result``.
    truth: dict[str, Any]
    #: The prediction, in the same form.
    prediction: dict[str, Any]


@dataclass(frozen=True)
class Findings:
    """Everything that the report says about a test, apart from the scores and their intervals."""

    #: A row for each class. Its first columns are the class's name, its number of images, objects
    #: or pixels, and its main score.
    per_class: list[Row]
    #: Counts by (true label, predicted label), which index ``Analyzer.confusion_names``.
    confusion: Counter[tuple[int, int]]
    #: For each label, the ``recall`` and ``precision`` at falling score thresholds.
    curves: dict[int, dict[str, list[float]]]
    #: The ``score`` threshold with the best ``f1``, and its ``precision`` and ``recall``.
    threshold: dict[str, float] | None
    #: The number of errors of each kind.
    errors: dict[str, int]
    #: The images with the most or the largest errors.
    worst: list[Example]
    #: The images whose labels are probably wrong, because the model confidently disagrees.
    suspects: list[Example]
    #: The recall and the errors for small, medium and large objects or regions.
    by_size: list[Row] = field(default_factory=list)


class Analyzer(ABC):
    """Records each test image of one task, and explains the test's score from those records.

    Args:
        dataset: The test set, which gives the class names.
        model: The model that is tested.
    """

    #: What the confusion matrix and the errors count, such as ``'pixels'``.
    unit: str
    #: The score of a perfect model, on the scale of the library's metrics.
    max_score: float

    def __init__(self, dataset: Any, model: Any) -> None:
        self.classes = list(map(str, dataset.metainfo['classes']))

    @property
    def confusion_names(self) -> list[str]:
        """The name of each label in the confusion matrix."""
        return self.classes

    @abstractmethod
    def observe(self, sample: Any) -> ImageRecord | None:
        """Return a data sample's record, or None without the needed ground truth or prediction."""

    @abstractmethod
    def scorer(self, records: Sequence[Any]) -> Scorer:
        """Return a function that computes the task's metrics on resamples of these images."""

    @abstractmethod
    def explain(self, records: Sequence[Any]) -> Findings:
        """Return the tables, curves, errors and examples for the records of a whole test."""


def path_and_size(sample: Any) -> tuple[str | None, tuple[int, int] | None]:
    """Return a data sample's image path and original (height, width). Either may be None."""
    size = sample.get('ori_shape')
    return sample.get('img_path'), None if size is None else (size[0], size[1])


def ratio(part: float, whole: float) -> float | None:
    """Return ``part / whole``, or None if ``whole`` is 0."""
    return float(part / whole) if whole else None


def mean_over_present(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Return each row's mean of (resamples, classes) values, over the classes ``present`` in it."""
    return (values * present).sum(axis=1) / present.sum(axis=1).clip(1)


def top_indices(values: Sequence[float] | np.ndarray) -> list[int]:
    """Return the indices of up to ``MAX_EXAMPLES`` of the largest values above 0, largest first."""
    order = np.argsort(-np.asarray(values), kind='stable')[:MAX_EXAMPLES]
    return [index for index in order.tolist() if values[index] > 0]


def labels_weakest_first(per_class: Sequence[Row]) -> list[int]:
    """Return all labels sorted by their main score, lowest first. Unscored classes come last."""
    main_scores = [list(row.values())[2] for row in per_class]
    sort_keys = [np.inf if score is None else score for score in main_scores]
    return sorted(range(len(per_class)), key=lambda label: sort_keys[label])
