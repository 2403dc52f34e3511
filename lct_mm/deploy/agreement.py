"""How far two models give the same answers."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from torch import Tensor

from ..inference.boxes import overlaps
from ..tasks import CLASSIFICATION, DETECTION
from ..tasks.base import Task

#: The largest :func:`raw_difference` from PyTorch's outputs that counts as rounding.
TOLERANCE = 1e-3
#: The score from which a detection counts as an answer, and the overlap of two that agree.
CONFIDENT, SAME_BOX = 0.3, 0.8
#: A class that covers less of the pixels is too rare to judge.
MIN_AREA = 0.01

Pairs = Iterable[tuple[dict[str, Any], dict[str, Any]]]


def raw_difference(found: Tensor, expected: Tensor) -> float:
    """Return the largest difference of two raw outputs, as a fraction of the largest value."""
    # Some heads end in an exponential, whose largest values would hide the rest, or overflow.
    # So large values count by their logarithm.
    found, expected = (each.double().clamp(-1e30, 1e30).asinh() for each in (found, expected))
    return ((found - expected).abs().max() / expected.abs().max().clamp(min=1e-30)).item()


def agreement(task: Task, pairs: Pairs) -> float:
    """From 0 to 1, given both models' arrays for each image. NaN if neither answers."""
    if task is CLASSIFICATION:
        same = [these['scores'].argmax() == those['scores'].argmax() for these, those in pairs]
    elif task is DETECTION:
        same = [each for pair in pairs for each in _matched(*pair)]
    else:
        same = _shared_areas(pairs)
    return float(np.mean(same)) if len(same) else math.nan


def _matched(these: dict[str, Any], those: dict[str, Any]) -> list[bool]:
    """Whether each confident detection of either is among the other's."""
    same: Any = overlaps(these['boxes'], those['boxes']) > SAME_BOX
    same &= these['labels'][:, None] == those['labels']
    return [*same.any(1)[these['scores'] > CONFIDENT], *same.any(0)[those['scores'] > CONFIDENT]]


def _shared_areas(pairs: Pairs) -> list[float]:
    """Each class's IoU. Counted by pixels, a model that sees only background would do well."""
    both: Counter[int] = Counter()
    total: Counter[int] = Counter()
    for these, those in pairs:
        for counter, labels in (
            (both, these['mask'][these['mask'] == those['mask']]),
            (total, np.append(these['mask'], those['mask'])),
        ):
            counter.update(dict(enumerate(np.bincount(labels).tolist())))
    common = [label for label, area in total.items() if area > MIN_AREA * total.total()]
    return [both[label] / (total[label] - both[label]) for label in common]
