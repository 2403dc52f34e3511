"""The hook that records each image of a test, for the report and the confidence intervals."""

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
from .base import Analyzer, ImageRecord
from .classification import ClassificationAnalyzer
from .detection import DetectionAnalyzer
from .segmentation import SegmentationAnalyzer

ANALYZERS: dict[Task, type[Analyzer]] = {
    CLASSIFICATION: ClassificationAnalyzer,
    DETECTION: DetectionAnalyzer,
    SEGMENTATION: SegmentationAnalyzer,
}


class AnalysisHook(Hook):
    """Passes each test image to the task's analyser, and gathers the records of all processes."""

    # This hook must finish before an EMA hook runs the test set again with the raw weights.
    priority = 'HIGH'

    def __init__(self, task: Task) -> None:
        self.task = task
        #: All images' records, sorted by path. They are set after the test, in the main process,
        #: and stay empty if any image could not be analysed.
        self.records: list[ImageRecord] = []
        #: This process's records during the test, and None while nothing is recorded.
        self._local_records: list[ImageRecord | None] | None = None

    def before_test(self, runner: Any) -> None:
        """Create the task's analyser and start recording, if the test set names its classes."""
        dataset = runner.test_dataloader.dataset
        self.reader = build_image_reader(runner.cfg)
        if classes := getattr(dataset, 'metainfo', {}).get('classes'):
            self.analyzer = ANALYZERS[self.task](dataset, runner.bare_model)
            self.palette = make_palette(len(classes), dataset.metainfo.get('palette'))
            self._local_records = []

    def after_test_iter(
        self, runner: Any, batch_idx: int, data_batch: object, outputs: Sequence[Any]
    ) -> None:
        if self._local_records is not None:
            self._local_records += map(self.analyzer.observe, outputs)

    def after_test_epoch(self, runner: Any, metrics: object = None) -> None:
        """Gather all processes' records into :attr:`records`, and stop recording."""
        if self._local_records is not None:
            image_count = len(runner.test_dataloader.dataset)
            records = collect_results(self._local_records, image_count, 'cpu')
            if records and all(records):
                self.records = sorted(records, key=lambda record: record.path or '')
        self._local_records = None

    def deviations(self, scores: Mapping[str, float]) -> dict[str, np.ndarray]:
        """Return the bootstrap deviations of those ``scores`` that the analyser can recompute.

        Each is an array with one value for each resample. Without records, the result is empty.
        """
        if not self.records:
            return {}
        by_metric = bootstrap.deviations(self.analyzer.scorer(self.records), len(self.records))
        return {name: by_metric[name] for name in scores if name in by_metric}
