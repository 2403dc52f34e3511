"""Semantic segmentation, in mmseg."""

from typing import Any

from mmengine.structures import PixelData

from .base import Size, Task, centre_mask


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

    def dummy_sample(self, model: Any, size: Size) -> Any:
        from mmseg.structures import SegDataSample

        return SegDataSample(gt_sem_seg=PixelData(data=centre_mask(size)))
