"""Made-up labelled images, for running a model without data."""

from typing import Any

import torch
from mmengine.structures import InstanceData, PixelData
from torch import nn

from ..models.backbone import Backbone

Size = tuple[int, int]


def input_channels(model: nn.Module) -> int:
    """Another backbone's own `in_channels` will not do: MobileNetV2's is a running count."""
    if isinstance(backbone := getattr(model, 'backbone', None), Backbone):
        return backbone.in_channels
    first = next((each for each in model.modules() if isinstance(each, nn.Conv2d)), None)
    return 1 if first and first.in_channels == 1 else 3


def made_up_batch(task: Any, model: nn.Module, count: int, size: Size) -> dict[str, list]:
    """Noise with labels, as a data loader would hand it to the model's preprocessor."""
    noise = torch.Generator().manual_seed(0)
    shapes = dict.fromkeys(('img_shape', 'ori_shape', 'pad_shape', 'batch_input_shape'), size)
    meta = dict(shapes, scale_factor=(1.0, 1.0), flip=False, img_id=0, img_path='')
    meta['border'] = (0, size[0], 0, size[1])  # CenterNet's
    images = torch.randint(256, (count, input_channels(model), *size), generator=noise)
    samples = [task.sample(model, size) for _ in images]
    for sample in samples:
        sample.set_metainfo(meta)
    return dict(inputs=list(images.to(torch.uint8)), data_samples=samples)


def classified(_model: nn.Module, _size: Size) -> Any:
    from mmpretrain.structures import DataSample

    return DataSample().set_gt_label(0)


def with_objects(model: nn.Module, size: Size) -> Any:
    from mmdet.structures import DetDataSample
    from mmdet.structures.mask import BitmapMasks

    height, width = size
    boxes = torch.tensor([[width, height, 3 * width, 3 * height]] * 2) / 4  # CrowdDet needs two
    objects = InstanceData(bboxes=boxes, labels=torch.zeros(2, dtype=torch.long))
    sample = DetDataSample(gt_instances=objects, ignored_instances=objects[:0])
    # Some detectors fail on labels that they have no use for.
    if any('mask' in name for name, _ in model.named_modules()):
        objects.masks = BitmapMasks(_middle(size).byte().repeat(2, 1, 1).numpy(), height, width)
        sample.gt_sem_seg = PixelData(sem_seg=_middle(size))
    if hasattr(model, 'roi_head') and not hasattr(model, 'rpn_head'):
        sample.proposals = InstanceData(bboxes=boxes.clone(), scores=torch.ones(2))
    return sample


def with_mask(_model: nn.Module, size: Size) -> Any:
    from mmseg.structures import SegDataSample

    return SegDataSample(gt_sem_seg=PixelData(data=_middle(size)))


def _middle(size: Size) -> torch.Tensor:
    height, width = size
    mask = torch.zeros(1, height, width, dtype=torch.long)
    mask[:, height // 4 : 3 * height // 4, width // 4 : 3 * width // 4] = 1
    return mask
