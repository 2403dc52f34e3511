"""Watches a test, and keeps of each image what explaining the score needs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmengine.dist import collect_results
from mmengine.hooks import Hook

from ..configuration.building import build_image_reader
from ..inference.drawing import make_palette
from ..tasks import CLASSIFICATION, DETECTION, SEGMENTATION
from ..tasks.base import Task
from . import bootstrap
from .base import Analyzer, Record
from .classification import ClassificationAnalyzer
from .detection import DetectionAnalyzer
from .segmentation import SegmentationAnalyzer

ANALYZERS: dict[Task, type[Analyzer]] = {
    CLASSIFICATION: ClassificationAnalyzer,
    DETECTION: DetectionAnalyzer,
    SEGMENTATION: SegmentationAnalyzer,
}


class AnalysisHook(Hook):
    priority = 'HIGH'  # done before an EMA hook goes over the data again, with the raw weights

    def __init__(self, task: Task) -> None:
        self.task = task
        #: After the test, in the main process, unless an image could not be analysed.
        self.records: list[Record] = []
        self._seen: list[Record | None] | None = None

    def before_test(self, runner: Any) -> None:
        dataset, self.reader = runner.test_dataloader.dataset, build_image_reader(runner.cfg)
        if classes := getattr(dataset, 'metainfo', {}).get('classes'):
            self.analyzer = ANALYZERS[self.task](dataset, runner.bare_model)
            self.palette = make_palette(len(classes), dataset.metainfo.get('palette'))
            self._seen = []

    def after_test_iter(
        self, runner: Any, batch_idx: int, data_batch: object, outputs: Sequence[Any]
    ) -> None:
        if self._seen is not None:
            self._seen += map(self.analyzer.observe, outputs)

    def after_test_epoch(self, runner: Any, metrics: object = None) -> None:
        if self._seen is not None:
            seen = collect_results(self._seen, len(runner.test_dataloader.dataset), 'cpu')
            if seen and all(seen):
                self.records = sorted(seen, key=lambda each: each.path or '')
        self._seen = None

    def deviations(self, scores: Mapping[str, float]) -> dict[str, np.ndarray]:
        """The bootstrap's, for those of the test's scores that it can resample."""
        if not self.records:
            return {}
        moves = bootstrap.deviations(self.analyzer.scorer(self.records), len(self.records))
        return {name: moves[name] for name in scores if name in moves}
