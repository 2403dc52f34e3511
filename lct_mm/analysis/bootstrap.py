"""Bootstrap intervals: how far a score would vary on other test sets of the same kind and size."""

from collections.abc import Callable, Sequence

import numpy as np

RESAMPLES = 1000
#: This many resamples are scored at once, which bounds the memory.
CHUNK_SIZE = 50
CONFIDENCE = 0.95

#: Takes a (resamples, images) array of how often each image was drawn, and returns each metric's
#: (resamples,) scores.
Scorer = Callable[[np.ndarray], dict[str, np.ndarray]]


def deviations(scorer: Scorer, image_count: int) -> dict[str, np.ndarray]:
    """Return each metric's scores on resampled test sets, minus its score on the real test set.

    The draws depend only on the number of images, so two models' deviations on one set are paired.
    """
    rng = np.random.default_rng(0)
    full_scores = scorer(np.ones((1, image_count)))
    chunks = []
    for _ in range(RESAMPLES // CHUNK_SIZE):
        drawn = rng.integers(image_count, size=(CHUNK_SIZE, image_count))
        counts = np.array([np.bincount(row, minlength=image_count) for row in drawn], float)
        chunks.append(scorer(counts))
    return {
        name: np.concatenate([chunk[name] for chunk in chunks]) - score
        for name, score in full_scores.items()
    }


def interval(score: float, score_deviations: Sequence[float] | np.ndarray) -> tuple[float, float]:
    """Return the ends of a score's 95% percentile interval, given its :func:`deviations`."""
    low, high = np.quantile(score_deviations, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(score + low), float(score + high)
