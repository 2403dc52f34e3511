"""Where a classifier goes wrong."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..inference.results import TOP_K
from .base import Analyzer, Example, Findings, Record, highest, ratio, source_of
from .bootstrap import Scorer
from .precision_recall import PrecisionRecall

#: A label is in doubt only where the model finds another class this many times as likely.
MIN_ODDS = 3


@dataclass(frozen=True)
class Ranked(Record):
    truth: int
    truth_score: float
    #: The best classes, best first.
    labels: np.ndarray
    scores: np.ndarray


class ClassificationAnalyzer(Analyzer):
    unit, perfect = 'images', 100

    def __init__(self, dataset: Any, model: Any) -> None:
        super().__init__(dataset, model)
        self.multi_label = 'Multi' in type(getattr(model, 'head', None)).__name__

    def observe(self, sample: Any) -> Ranked | None:
        if self.multi_label or 'gt_label' not in sample or 'pred_score' not in sample:
            return None
        truth, all_scores = int(sample.gt_label), sample.pred_score.float().cpu()
        scores, labels = all_scores.topk(min(TOP_K, len(all_scores)))
        best = labels.numpy(), scores.numpy()
        return Ranked(*source_of(sample), truth, float(all_scores[truth]), *best)

    def scorer(self, records: Sequence[Ranked]) -> Scorer:
        hits = np.array([each.labels == each.truth for each in records])
        right = {f'accuracy/top{k}': 100.0 * hits[:, :k].any(axis=1) for k in (1, TOP_K)}
        return lambda counts: {name: counts @ each / len(records) for name, each in right.items()}

    def explain(self, records: Sequence[Ranked]) -> Findings:
        truth, truth_score, labels, scores = (
            np.array([getattr(each, name) for each in records])
            for name in ('truth', 'truth_score', 'labels', 'scores')
        )
        hits = labels == truth[:, None]
        right, answers, sureness = hits[:, 0], labels[:, 0], scores[:, 0]
        rows, curves = [], {}
        for label, name in enumerate(self.classes):
            images, said = int((truth == label).sum()), answers == label
            found = (said & right).sum()
            row = dict(recall=ratio(found, images), precision=ratio(found, said.sum()))
            rows.append({'class': name, 'images': images, **row})
            if images:
                among = labels == label
                curve = PrecisionRecall.of(scores[among], hits[among], ~hits[among], images)
                curves[label] = curve.points()
        second = int(hits[:, 1:2].sum())
        usual = np.median(sureness[right]) if right.any() else np.inf
        doubted = (sureness >= usual) & (sureness > MIN_ODDS * truth_score)
        return Findings(
            per_class=rows,
            confusion=Counter(zip(truth.tolist(), answers.tolist(), strict=True)),
            curves=curves,
            threshold=PrecisionRecall.of(sureness, right, ~right, len(truth)).best_f1(),
            errors={
                'the right class came second': second,
                'the right class came later': int((~right).sum()) - second,
            },
            worst=[self._example(records[i]) for i in highest(~right * (1 - truth_score))],
            suspects=[self._example(records[i]) for i in highest(doubted * sureness)],
        )

    def _example(self, record: Ranked) -> Example:
        truth, found = np.zeros((2, len(self.classes)))
        truth[record.truth], found[record.labels] = np.nan, record.scores
        note = (
            f'Labelled {self.classes[record.truth]} ({record.truth_score:.2f}), predicted '
            f'{self.classes[record.labels[0]]} ({record.scores[0]:.2f}).'
        )
        return Example(record, note, dict(scores=truth), dict(scores=found))
