"""Object detection and instance segmentation, in mmdet."""

from typing import Any

import torch
from mmengine.structures import InstanceData, PixelData

from .base import Size, Task, centre_mask


class Detection(Task):
    name = 'detection'
    library = 'mmdet'
    paper_config = 'ssdlite_lct_tiny_coco'
    metric = 'coco/bbox_mAP'
    head = 'bbox_head'
    visualizer = 'DetLocalVisualizer'
    dump_metric = 'DumpDetResults'

    small_batch_size = 8
    min_steps = 600

    predicts_boxes = True
    tests_at_training_side = True

    def input_side(self, short: int, long: int) -> float:
        """Return the side of a square with the images' area."""
        return (short * long) ** 0.5

    def dummy_sample(self, model: Any, size: Size) -> Any:
        """Return a data sample with two centred boxes, and masks or proposals if needed."""
        from mmdet.structures import DetDataSample
        from mmdet.structures.mask import BitmapMasks

        height, width = size
        # There are two boxes, because CrowdDet fails on a single one.
        boxes = torch.tensor([[width, height, 3 * width, 3 * height]] * 2) / 4
        objects = InstanceData(bboxes=boxes, labels=torch.zeros(2, dtype=torch.long))
        sample = DetDataSample(gt_instances=objects, ignored_instances=objects[:0])
        # Only a model with a mask branch gets masks, because some of the others fail on them.
        if any('mask' in name for name, _ in model.named_modules()):
            objects.masks = BitmapMasks(
                centre_mask(size).byte().repeat(2, 1, 1).numpy(), height, width
            )
            sample.gt_sem_seg = PixelData(sem_seg=centre_mask(size))
        if hasattr(model, 'roi_head') and not hasattr(model, 'rpn_head'):
            sample.proposals = InstanceData(bboxes=boxes.clone(), scores=torch.ones(2))
        return sample


DETECTION = Detection()
