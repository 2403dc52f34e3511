"""What an analysis finds, and what each task's analyser must do to find it."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .bootstrap import Scorer

#: How many of the worst images, and of the likely label mistakes, are shown.
EXAMPLES = 8
#: COCO's names for objects, and the areas in pixels that part them.
SIZES, SIZE_LIMITS = ('small', 'medium', 'large'), (32**2, 96**2)

Row = dict[str, Any]


@dataclass(frozen=True)
class Record:
    """What is kept of one test image."""

    path: str | None
    size: tuple[int, int] | None


@dataclass(frozen=True)
class Example:
    record: Record
    note: str
    #: The arrays of the task's result.
    truth: dict[str, Any]
    found: dict[str, Any]


@dataclass(frozen=True)
class Findings:
    #: A row for each class: its name, how much of it there is, and then its main score.
    per_class: list[Row]
    #: By true and predicted label. The label past the last class is a detector's background.
    confusion: Counter[tuple[int, int]]
    #: By label: ``recall`` and ``precision``, at falling thresholds.
    curves: dict[int, dict[str, list[float]]]
    #: The ``score`` threshold with the best ``f1``, and its ``precision`` and ``recall``.
    threshold: dict[str, float] | None
    errors: dict[str, int]
    worst: list[Example]
    suspects: list[Example]
    by_size: list[Row] = field(default_factory=list)


class Analyzer(ABC):
    #: What the confusion matrix and the errors count.
    unit: str
    #: The score of a perfect model, on the scale of the library's metrics.
    perfect: float

    def __init__(self, dataset: Any, model: Any) -> None:
        self.classes = list(map(str, dataset.metainfo['classes']))

    @abstractmethod
    def observe(self, sample: Any) -> Record | None:
        """None for a sample without the labels or the prediction that this needs."""

    @abstractmethod
    def scorer(self, records: Sequence[Any]) -> Scorer: ...

    @abstractmethod
    def explain(self, records: Sequence[Any]) -> Findings: ...


def source_of(sample: Any) -> tuple[str | None, tuple[int, int] | None]:
    size = sample.get('ori_shape')
    return sample.get('img_path'), None if size is None else (size[0], size[1])


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def mean_over_present(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The mean of each row of (resamples, classes) values, over the classes that it holds."""
    return (values * present).sum(axis=1) / present.sum(axis=1).clip(1)


def highest(values: Sequence[float] | np.ndarray) -> list[int]:
    """The places of the largest values above 0, as many as are shown."""
    order = np.argsort(-np.asarray(values), kind='stable')[:EXAMPLES]
    return [index for index in order.tolist() if values[index] > 0]


def weakest(per_class: Sequence[Row]) -> list[int]:
    """The labels, by their main score. Those that have none come last."""
    scores = [list(row.values())[2] for row in per_class]
    return sorted(range(len(scores)), key=lambda n: np.inf if scores[n] is None else scores[n])
