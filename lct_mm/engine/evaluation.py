"""Replaces an evaluator's metrics with faster equivalents."""

from typing import Any


def speed_up_metrics(evaluator: Any) -> None:
    """Turn each ``CocoMetric`` into an ``LcTCocoMetric``, which is tested to score the same."""
    for metric in evaluator.metrics:
        if type(metric).__module__ == 'mmdet.evaluation.metrics.coco_metric':
            from ..upstream.coco_metric import LcTCocoMetric

            metric.__class__ = LcTCocoMetric
