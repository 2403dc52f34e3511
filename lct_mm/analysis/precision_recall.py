"""Precision against recall, as the threshold on the score falls."""

from dataclasses import dataclass

import numpy as np

#: A curve is reduced to at most this many points for the report.
MAX_POINTS = 60


@dataclass(frozen=True)
class PrecisionRecall:
    """A precision-recall curve, with one point for each distinct score."""

    #: The thresholds, in descending order. Each point covers the predictions that score at least
    #: its threshold.
    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray

    @classmethod
    def from_scores(
        cls, scores: np.ndarray, correct: np.ndarray, wrong: np.ndarray, positives: int
    ) -> 'PrecisionRecall':
        """Build the curve of a set of predictions.

        Args:
            scores: The predictions' scores, in any order.
            correct: For each score, the number of true positives. Booleans count as 0 and 1.
            wrong: For each score, the number of false positives.
            positives: The number of positives in the ground truth.
        """
        used = (correct > 0) | (wrong > 0)
        negated_scores, ranks = np.unique(-scores[used], return_inverse=True)
        true_positives = np.bincount(ranks, correct[used]).cumsum()
        false_positives = np.bincount(ranks, wrong[used]).cumsum()
        precision = true_positives / (true_positives + false_positives)
        return cls(-negated_scores, precision, true_positives / max(positives, 1))

    def points(self) -> dict[str, list[float]]:
        """Return the ``recall`` and ``precision`` of a few points to draw, spread over recall."""
        targets = np.linspace(0, self.recall.max(initial=0), MAX_POINTS if len(self.recall) else 0)
        chosen = np.unique(np.searchsorted(self.recall, targets))
        return dict(
            recall=self.recall[chosen].round(4).tolist(),
            precision=self.precision[chosen].round(4).tolist(),
        )

    def best_f1(self) -> dict[str, float] | None:
        """Return the ``score`` threshold with the best ``f1``, and its precision and recall.

        The threshold lies halfway to the next lower score, so that keeping the scores strictly
        above it selects the same predictions. Without any true positive, this returns None.
        """
        f1 = 2 * self.precision * self.recall / (self.precision + self.recall).clip(1e-12)
        if not f1.any():
            return None
        best = int(f1.argmax())
        return dict(
            score=float(np.append(self.scores, 0)[best : best + 2].mean()),
            f1=float(f1[best]),
            precision=float(self.precision[best]),
            recall=float(self.recall[best]),
        )
