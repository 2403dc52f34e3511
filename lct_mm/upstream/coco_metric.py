"""A faster version of mmdet's ``CocoMetric``, which also handles its edge cases."""

from typing import Any
from unittest import mock

import numpy as np
from mmdet.datasets.api_wrappers import COCOeval
from mmdet.evaluation.metrics import coco_metric

from .fast_coco import DEFAULT_ITEMS, can_score, score_boxes

#: pycocotools reports mAP only for this number of detections per image.
COCO_MAX_DETECTIONS = 100


class LcTCocoMetric(coco_metric.CocoMetric):
    """mmdet's ``CocoMetric``, with the same scores and three improvements.

    - It scores boxes faster, with hotcoco, if that is installed and only the usual box scores are
      asked for.
    - If nothing was detected, every score is 0. mmdet returns no scores.
    - If 100 is not in ``proposal_nums``, mAP is computed at the largest of them. mmdet returns -1.

    Args:
        *args, **kwargs: The arguments of ``mmdet.evaluation.CocoMetric``, such as ``ann_file``,
            ``metric`` and ``proposal_nums``.

    Example:
        >>> val_evaluator = dict(type='LcTCocoMetric', ann_file='val.json', metric='bbox')
    """

    iou_thrs: Any

    def compute_metrics(self, results: list) -> dict[str, float]:
        """Return scores such as ``bbox_mAP``, from each image's (ground truth, prediction) pair."""
        self.iou_thrs = np.asarray(self.iou_thrs)  # pycocotools fails on a list.
        if can_score(self):
            scores = score_boxes(self, results, _AnyMaxDetsCOCOeval(iouType='bbox'))
        else:
            with mock.patch.object(coco_metric, 'COCOeval', _AnyMaxDetsCOCOeval):
                scores = super().compute_metrics(results)
        if scores or self.format_only:
            return scores
        return {
            f'{metric}_{item}': 0.0
            for metric in self.metrics
            if metric in ('bbox', 'segm')
            for item in self.metric_items or DEFAULT_ITEMS
        }


class _AnyMaxDetsCOCOeval(COCOeval):
    """A ``COCOeval`` that reports mAP at the largest of ``maxDets``, if 100 is not among them."""

    def summarize(self) -> None:
        super().summarize()
        if COCO_MAX_DETECTIONS not in self.params.maxDets:
            # The last two axes are the area range, where 0 means all, and the detection limit.
            precision = self.eval['precision'][..., 0, -1]
            if (precision > -1).any():
                self.stats[0] = precision[precision > -1].mean()
