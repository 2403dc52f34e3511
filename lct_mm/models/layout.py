"""Lets a whole model keep its channels last, where its neck and heads allow."""

import torch
from torch import nn

from .backbone import Backbone

#: Parts that take maps with their channels last. Some others call `view` on them.
ANY_LAYOUT = ('LcTPoolingNeck', 'GlobalAveragePooling', 'SSDNeck', 'SSDHead', 'ASPPHead', 'FCNHead')


def keep_channels_last(model: nn.Module) -> bool:
    """Have one of our backbones return its maps as they are. Returns whether it can."""
    backbone = getattr(model, 'backbone', None)
    parts = [part for name, part in model.named_children() if name.endswith(('neck', '_head'))]
    if isinstance(backbone, Backbone) and all(type(each).__name__ in ANY_LAYOUT for each in parts):
        backbone.output_format = torch.channels_last
        return True
    return False
