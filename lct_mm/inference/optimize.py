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
    """Optimise a model for inference in place, and return it.

    This switches an lct_mm backbone to deploy mode, folds the norms of ``ConvModule``s into their
    convolutions, uses the channels-last layout where the neck and heads allow it, and installs
    the faster SSD decoding.
    """
    model.eval()
    backbone = getattr(model, 'backbone', None)
    if isinstance(backbone, Backbone):
        backbone.switch_to_deploy()
    conv_modules = [module for module in model.modules() if type(module) is ConvModule]
    for module in conv_modules:
        if module.with_norm:
            # Some heads share a convolution among levels but not its norm, so each needs a copy.
            module.conv = copy.deepcopy(module.conv)
        fold_conv_module(module)
    if keep_channels_last(model):
        model.to(memory_format=torch.channels_last)
    speed_up_decoding(model)
    return model
