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

    small_batch_size = 8
    min_steps = 800

    has_pixel_labels = True

    def input_side(self, short: int, long: int) -> float:
        """Return the images' short side, which is the largest square crop that fits."""
        return short

    def dummy_sample(self, model: Any, size: Size) -> Any:
        """Return a data sample whose mask has class 1 in the centre and class 0 around it."""
        from mmseg.structures import SegDataSample

        return SegDataSample(gt_sem_seg=PixelData(data=centre_mask(size)))


SEGMENTATION = Segmentation()
