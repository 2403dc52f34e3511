"""Analyses a classifier's errors."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..inference.results import TOP_K
from .base import Analyzer, Example, Findings, ImageRecord, path_and_size, ratio, top_indices
from .bootstrap import Scorer
from .precision_recall import PrecisionRecall

#: A label is suspect only if the model finds another class over this many times as likely.
SUSPECT_ODDS = 3


@dataclass(frozen=True)
class ClassificationRecord(ImageRecord):
    true_label: int
    #: The model's score for the true label.
    true_score: float
    #: The ``TOP_K`` best classes, best first.
    labels: np.ndarray
    scores: np.ndarray


class ClassificationAnalyzer(Analyzer):
    """Analyses a single-label classifier. A multi-label one gives no records."""

    unit = 'images'
    max_score = 100

    def __init__(self, dataset: Any, model: Any) -> None:
        super().__init__(dataset, model)
        self.multi_label = 'Multi' in type(getattr(model, 'head', None)).__name__

    def observe(self, sample: Any) -> ClassificationRecord | None:
        if self.multi_label or 'gt_label' not in sample or 'pred_score' not in sample:
            return None
        true_label = int(sample.gt_label)
        all_scores = sample.pred_score.float().cpu()
        scores, labels = all_scores.topk(min(TOP_K, len(all_scores)))
        path, size = path_and_size(sample)
        return ClassificationRecord(
            path, size, true_label, float(all_scores[true_label]), labels.numpy(), scores.numpy()
        )

    def scorer(self, records: Sequence[ClassificationRecord]) -> Scorer:
        """Return a function that computes top-1 and top-5 accuracy on resamples of the images."""
        hits = np.array([record.labels == record.true_label for record in records])
        by_image = {f'accuracy/top{k}': 100.0 * hits[:, :k].any(axis=1) for k in (1, TOP_K)}

        def scores(counts: np.ndarray) -> dict[str, np.ndarray]:
            return {name: counts @ values / len(records) for name, values in by_image.items()}

        return scores

    def explain(self, records: Sequence[ClassificationRecord]) -> Findings:
        true_labels = np.array([record.true_label for record in records])
        true_scores = np.array([record.true_score for record in records])
        labels = np.array([record.labels for record in records])
        scores = np.array([record.scores for record in records])
        hits = labels == true_labels[:, None]
        is_correct = hits[:, 0]
        predicted = labels[:, 0]
        confidence = scores[:, 0]

        rows, curves = [], {}
        for label, name in enumerate(self.classes):
            image_count = int((true_labels == label).sum())
            is_predicted = predicted == label
            correct_count = (is_predicted & is_correct).sum()
            rows.append(
                {
                    'class': name,
                    'images': image_count,
                    'recall': ratio(correct_count, image_count),
                    'precision': ratio(correct_count, is_predicted.sum()),
                }
            )
            if image_count:
                is_class = labels == label
                curve = PrecisionRecall.from_scores(
                    scores[is_class], hits[is_class], ~hits[is_class], image_count
                )
                curves[label] = curve.points()

        overall = PrecisionRecall.from_scores(confidence, is_correct, ~is_correct, len(records))
        second_count = int(hits[:, 1:2].sum())
        typical_confidence = np.median(confidence[is_correct]) if is_correct.any() else np.inf
        is_suspect = (confidence >= typical_confidence) & (confidence > SUSPECT_ODDS * true_scores)
        worst = top_indices(np.where(is_correct, 0, 1 - true_scores))
        suspects = top_indices(np.where(is_suspect, confidence, 0))
        return Findings(
            per_class=rows,
            confusion=Counter(zip(true_labels.tolist(), predicted.tolist(), strict=True)),
            curves=curves,
            threshold=overall.best_f1(),
            errors={
                'the right class came second': second_count,
                'the right class came later': int((~is_correct).sum()) - second_count,
            },
            worst=[self._example(records[index]) for index in worst],
            suspects=[self._example(records[index]) for index in suspects],
        )

    def _example(self, record: ClassificationRecord) -> Example:
        """Return an image for the report, with a note that names its true and predicted class."""
        truth = np.zeros(len(self.classes))
        truth[record.true_label] = np.nan  # A class with this score is drawn without a number.
        prediction = np.zeros(len(self.classes))
        prediction[record.labels] = record.scores
        note = (
            f'Labelled {self.classes[record.true_label]} ({record.true_score:.2f}), predicted '
            f'{self.classes[record.labels[0]]} ({record.scores[0]:.2f}).'
        )
        return Example(record, note, dict(scores=truth), dict(scores=prediction))
