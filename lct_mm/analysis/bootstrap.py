"""How far a score would move on another test set of the same kind and size."""

from collections.abc import Callable, Sequence

import numpy as np

RESAMPLES, CHUNK, CONFIDENCE = 1000, 50, 0.95

#: From (resamples, images) counts of each image to each metric's (resamples,) scores.
Scorer = Callable[[np.ndarray], dict[str, np.ndarray]]


def deviations(scorer: Scorer, images: int) -> dict[str, np.ndarray]:
    """Each metric's score on resampled images, less its score on the images themselves.

    The draws depend only on the number of images, so two models' deviations on one set are paired.
    """
    draws, whole = np.random.default_rng(0), scorer(np.ones((1, images)))
    parts = []
    for _ in range(RESAMPLES // CHUNK):
        drawn = draws.integers(images, size=(CHUNK, images))
        parts.append(scorer(np.array([np.bincount(row, minlength=images) for row in drawn], float)))
    return {name: np.concatenate([part[name] for part in parts]) - whole[name] for name in whole}


def interval(score: float, moves: Sequence[float] | np.ndarray) -> tuple[float, float]:
    """The percentile interval, given a score's deviations."""
    low, high = np.quantile(moves, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(score + low), float(score + high)
