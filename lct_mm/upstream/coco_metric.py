"""mmdet's ``CocoMetric``, without three of its faults."""

from typing import Any
from unittest import mock

import numpy as np
from mmdet.datasets.api_wrappers import COCOeval
from mmdet.evaluation.metrics import coco_metric

from .fast_coco import DEFAULT_ITEMS, can_score, score_boxes

COCO_CAP = 100


class LcTCocoMetric(coco_metric.CocoMetric):
    """``CocoMetric``, with its arguments and its scores.

    It scores boxes faster, gives 0 where nothing was detected, and gives mAP at the last of
    ``proposal_nums`` where 100 is not among them. mmdet's gives nothing and -1 in those cases.
    """

    iou_thrs: Any

    def compute_metrics(self, results: list) -> dict[str, float]:
        self.iou_thrs = np.asarray(self.iou_thrs)  # pycocotools fails on a list
        if can_score(self):
            scores = score_boxes(self, results, _AnyCapCOCOeval(iouType='bbox'))
        else:
            with mock.patch.object(coco_metric, 'COCOeval', _AnyCapCOCOeval):
                scores = super().compute_metrics(results)
        if scores or self.format_only:
            return scores
        return {
            f'{metric}_{item}': 0.0
            for metric in self.metrics
            if metric in ('bbox', 'segm')
            for item in self.metric_items or DEFAULT_ITEMS
        }


class _AnyCapCOCOeval(COCOeval):
    def summarize(self) -> None:
        super().summarize()
        if COCO_CAP not in self.params.maxDets:
            precision = self.eval['precision'][..., 0, -1]  # of all areas
            if (precision > -1).any():
                self.stats[0] = precision[precision > -1].mean()
