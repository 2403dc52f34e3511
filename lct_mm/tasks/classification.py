"""Image classification, in mmpretrain."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .base import Size, Task, class_entry

TOP_K = 5
MIN_CAPTIONED_SIDE = 320  # a smaller picture has no room for its caption


class Classification(Task):
    name = 'classification'
    library = 'mmpretrain'
    paper_config = 'lct_tiny_imagenet'
    paper_fine_tunes = False
    metric = 'accuracy/top1'
    head = 'head'
    visualizer = 'UniversalVisualizer'
    dump_metric = 'DumpResults'
    decodes = False
    small_batch_size, min_steps = 32, 1400

    def input_side(self, short: int, long: int) -> float:
        return 0.75 * short

    def draw(
        self, visualizer: Any, image: np.ndarray, sample: Any, path: Path, score_thr: float
    ) -> None:
        factor = max(1, MIN_CAPTIONED_SIDE / max(image.shape[:2]))
        visualizer.visualize_cls(image, sample, rescale_factor=factor, out_file=str(path))

    def to_json(self, sample: Any, classes: Sequence[str], score_thr: float) -> dict[str, Any]:
        scores, labels = sample.pred_score.topk(min(TOP_K, len(classes)))
        rows = zip(labels.tolist(), scores.tolist(), strict=True)
        return {
            'top': [class_entry(label, classes, score=round(score, 4)) for label, score in rows]
        }

    def dummy_sample(self, model: Any, size: Size) -> Any:
        from mmpretrain.structures import DataSample

        return DataSample().set_gt_label(0)
