"""Semantic segmentation, in mmseg."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.structures import PixelData

from .base import Size, Task, centre_mask, class_entry


class Segmentation(Task):
    name = 'segmentation'
    library = 'mmseg'
    paper_config = 'deeplabv3_lct_tiny_coco'
    metric = 'mIoU'
    head = 'decode_head'
    visualizer = 'SegLocalVisualizer'
    small_batch_size, min_steps = 8, 800

    def input_side(self, short: int, long: int) -> float:
        return short

    def draw(
        self, visualizer: Any, image: np.ndarray, sample: Any, path: Path, score_thr: float
    ) -> None:
        # As a tensor, the mask of a one-pixel image would be taken for an index.
        visualizer.add_datasample(path.name, image, sample.numpy(), out_file=str(path))

    def to_json(self, sample: Any, classes: Sequence[str], score_thr: float) -> dict[str, Any]:
        counts = enumerate(np.bincount(predicted_mask(sample).ravel()).tolist())
        return {
            'regions': [
                class_entry(label, classes, pixels=count) for label, count in counts if count
            ]
        }

    def dummy_sample(self, model: Any, size: Size) -> Any:
        from mmseg.structures import SegDataSample

        return SegDataSample(gt_sem_seg=PixelData(data=centre_mask(size)))


def predicted_mask(sample: Any) -> np.ndarray:
    return sample.pred_sem_seg.data[0].cpu().numpy().astype(np.int64)
