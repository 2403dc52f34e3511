"""Makes a whole model fast for inference, without changing its results."""

import copy
from typing import Any

import torch
from mmcv.cnn import ConvModule

from ..engine.ssd_decoding import speed_up_decoding
from ..models.backbone import Backbone
from ..models.layers.norms import fold_conv_module
from ..models.layout import keep_channels_last


def optimize_for_inference(model: Any) -> Any:
    """Switch one of our backbones to deploy, and do the same for the neck and heads."""
    model.eval()
    backbone = getattr(model, 'backbone', None)
    if isinstance(backbone, Backbone):
        backbone.switch_to_deploy()
    for module in [each for each in model.modules() if type(each) is ConvModule]:
        if module.with_norm:  # some heads share a convolution among levels, but not its norm
            module.conv = copy.deepcopy(module.conv)
        fold_conv_module(module)
    if keep_channels_last(model):
        model.to(memory_format=torch.channels_last)
    speed_up_decoding(model)
    return model
