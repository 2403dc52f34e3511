"""Dummy labelled images, for running a model without data."""

import torch
from torch import nn

from ..models.backbone import Backbone
from ..models.timm_backbone import LcTTimmBackbone
from ..tasks.base import Size, Task


def input_channels(model: nn.Module) -> int:
    """Another backbone's own `in_channels` will not do: MobileNetV2's is a running count."""
    if isinstance(backbone := getattr(model, 'backbone', None), Backbone | LcTTimmBackbone):
        return backbone.in_channels
    first = next((each for each in model.modules() if isinstance(each, nn.Conv2d)), None)
    return 1 if first and first.in_channels == 1 else 3


def dummy_batch(task: Task, model: nn.Module, count: int, size: Size) -> dict[str, list]:
    """Noise with labels, as a data loader would hand it to the model's preprocessor."""
    noise = torch.Generator().manual_seed(0)
    shapes = dict.fromkeys(('img_shape', 'ori_shape', 'pad_shape', 'batch_input_shape'), size)
    meta = dict(shapes, scale_factor=(1.0, 1.0), flip=False, img_id=0, img_path='')
    meta['border'] = (0, size[0], 0, size[1])  # CenterNet's
    images = torch.randint(256, (count, input_channels(model), *size), generator=noise)
    samples = [task.dummy_sample(model, size) for _ in images]
    for sample in samples:
        sample.set_metainfo(meta)
    return dict(inputs=list(images.to(torch.uint8)), data_samples=samples)
