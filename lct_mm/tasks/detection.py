"""Object detection and instance segmentation, in mmdet."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.structures import InstanceData, PixelData

from .base import Size, Task, centre_mask, class_entry


class Detection(Task):
    name = 'detection'
    library = 'mmdet'
    paper_config = 'ssdlite_lct_tiny_coco'
    metric = 'coco/bbox_mAP'
    head = 'bbox_head'
    visualizer = 'DetLocalVisualizer'
    dump_metric = 'DumpDetResults'
    small_batch_size, min_steps = 8, 600

    def input_side(self, short: int, long: int) -> float:
        return (short * long) ** 0.5

    def draw(
        self, visualizer: Any, image: np.ndarray, sample: Any, path: Path, score_thr: float
    ) -> None:
        labelled = 'gt_instances' in sample and len(sample.gt_instances.keys()) > 0
        visualizer.add_datasample(
            path.name, image, sample, draw_gt=labelled, pred_score_thr=score_thr, out_file=str(path)
        )

    def to_json(self, sample: Any, classes: Sequence[str], score_thr: float) -> dict[str, Any]:
        found = sample.pred_instances[sample.pred_instances.scores > score_thr]
        rows = zip(found.labels.tolist(), found.scores.tolist(), found.bboxes.tolist(), strict=True)
        return {
            'detections': [
                class_entry(
                    label, classes, score=round(score, 4), box=[round(edge, 1) for edge in box]
                )
                for label, score, box in rows
            ]
        }

    def dummy_sample(self, model: Any, size: Size) -> Any:
        from mmdet.structures import DetDataSample
        from mmdet.structures.mask import BitmapMasks

        height, width = size
        boxes = torch.tensor([[width, height, 3 * width, 3 * height]] * 2) / 4  # CrowdDet needs two
        objects = InstanceData(bboxes=boxes, labels=torch.zeros(2, dtype=torch.long))
        sample = DetDataSample(gt_instances=objects, ignored_instances=objects[:0])
        # Some detectors fail on labels that they have no use for.
        if any('mask' in name for name, _ in model.named_modules()):
            objects.masks = BitmapMasks(
                centre_mask(size).byte().repeat(2, 1, 1).numpy(), height, width
            )
            sample.gt_sem_seg = PixelData(sem_seg=centre_mask(size))
        if hasattr(model, 'roi_head') and not hasattr(model, 'rpn_head'):
            sample.proposals = InstanceData(bboxes=boxes.clone(), scores=torch.ones(2))
        return sample
