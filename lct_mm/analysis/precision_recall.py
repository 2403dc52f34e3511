"""Precision against recall, as the threshold on the score falls."""

from dataclasses import dataclass

import numpy as np

POINTS = 60


@dataclass(frozen=True)
class PrecisionRecall:
    #: Falling. The other arrays hold for the predictions that score at least this.
    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray

    @classmethod
    def of(
        cls, scores: np.ndarray, right: np.ndarray, wrong: np.ndarray, positives: int
    ) -> 'PrecisionRecall':
        """``right`` and ``wrong`` count the predictions of each score."""
        used = (right > 0) | (wrong > 0)
        levels, places = np.unique(-scores[used], return_inverse=True)
        hits, misses = (np.bincount(places, each[used]).cumsum() for each in (right, wrong))
        return cls(-levels, hits / (hits + misses), hits / max(positives, 1))

    def points(self) -> dict[str, list[float]]:
        """Few enough to draw, and spread evenly over the recall."""
        targets = np.linspace(0, self.recall.max(initial=0), POINTS if len(self.recall) else 0)
        chosen = np.unique(np.searchsorted(self.recall, targets))
        return {
            key: getattr(self, key)[chosen].round(4).tolist() for key in ('recall', 'precision')
        }

    def best_f1(self) -> dict[str, float] | None:
        """Its ``score`` lies between two predictions', so that "above it" picks the same ones."""
        f1 = 2 * self.precision * self.recall / (self.precision + self.recall).clip(1e-12)
        if not f1.any():
            return None
        best = int(f1.argmax())
        score = np.append(self.scores, 0)[best : best + 2].mean()
        found = dict(score=score, f1=f1[best], precision=self.precision[best])
        return {name: float(v) for name, v in dict(found, recall=self.recall[best]).items()}
