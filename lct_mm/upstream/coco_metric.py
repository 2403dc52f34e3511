"""``CocoMetric`` reports nothing for a detector that finds nothing, as a fresh one does."""

from functools import wraps
from typing import Any

import numpy as np

from .fast_coco import DEFAULT_ITEMS, can_score, score_boxes


def repair(module: Any) -> None:
    compute = module.CocoMetric.compute_metrics

    @wraps(compute)
    def compute_or_zero(self: Any, results: list) -> dict[str, float]:
        self.iou_thrs = np.asarray(self.iou_thrs)  # pycocotools fails on a list
        scores = score_boxes(self, results) if can_score(self) else compute(self, results)
        if scores or self.format_only:
            return scores
        return {
            f'{metric}_{item}': 0.0
            for metric in self.metrics
            if metric in ('bbox', 'segm')
            for item in self.metric_items or DEFAULT_ITEMS
        }

    module.CocoMetric.compute_metrics = compute_or_zero
