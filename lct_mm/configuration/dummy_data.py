"""Makes dummy labelled images, for running a model without a dataset."""

import torch
from torch import nn

from ..models.backbone import Backbone
from ..models.timm_backbone import LcTTimmBackbone
from ..tasks.base import Size, Task


def input_channels(model: nn.Module) -> int:
    """Return the number of image channels that a model takes.

    For a backbone from outside this package it is 1 or 3, as the first convolution suggests. Such
    a backbone's own ``in_channels`` is not reliable: MobileNetV2 changes it while it adds layers.
    """
    backbone = getattr(model, 'backbone', None)
    if isinstance(backbone, Backbone | LcTTimmBackbone):
        return backbone.in_channels
    first_conv = next((module for module in model.modules() if isinstance(module, nn.Conv2d)), None)
    return 1 if first_conv and first_conv.in_channels == 1 else 3


def dummy_batch(task: Task, model: nn.Module, count: int, size: Size) -> dict[str, list]:
    """Return a batch of noise images with dummy labels, as input for the data preprocessor.

    Args:
        task: The task, which decides the kind of labels.
        model: The model that will take the batch.
        count: The number of images. They are the same at every call.
        size: The height and width of each image.
    """
    noise = torch.Generator().manual_seed(0)
    shapes = dict.fromkeys(('img_shape', 'ori_shape', 'pad_shape', 'batch_input_shape'), size)
    meta = dict(shapes, scale_factor=(1.0, 1.0), flip=False, img_id=0, img_path='')
    meta['border'] = (0, size[0], 0, size[1])  # CenterNet needs this.
    images = torch.randint(256, (count, input_channels(model), *size), generator=noise)
    samples = [task.dummy_sample(model, size) for _ in images]
    for sample in samples:
        sample.set_metainfo(meta)
    return dict(inputs=list(images.to(torch.uint8)), data_samples=samples)
