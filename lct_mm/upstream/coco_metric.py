"""``CocoMetric`` reports nothing for a detector that finds nothing, as a fresh one does."""

from functools import wraps
from typing import Any

DEFAULT_ITEMS = ('mAP', 'mAP_50', 'mAP_75', 'mAP_s', 'mAP_m', 'mAP_l')


def repair(module: Any) -> None:
    compute = module.CocoMetric.compute_metrics

    @wraps(compute)
    def compute_or_zero(self: Any, results: list) -> dict[str, float]:
        scores = compute(self, results)
        if scores or self.format_only:
            return scores
        return {
            f'{metric}_{item}': 0.0
            for metric in self.metrics
            if metric in ('bbox', 'segm')
            for item in self.metric_items or DEFAULT_ITEMS
        }

    module.CocoMetric.compute_metrics = compute_or_zero
