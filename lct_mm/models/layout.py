"""Lets a whole model use the channels-last memory format, if its neck and heads accept it."""

import torch
from torch import nn

from .backbone import Backbone

#: Necks and heads that accept channels-last feature maps. Some others call `view`, which fails.
CHANNELS_LAST_PARTS = (
    'LcTPoolingNeck',
    'GlobalAveragePooling',
    'SSDNeck',
    'SSDHead',
    'ASPPHead',
    'FCNHead',
)


def keep_channels_last(model: nn.Module) -> bool:
    """Make the model's backbone return channels-last maps, which saves a copy of each.

    Returns:
        True if that was done. It needs a backbone of this package, and a neck and heads that are
        all in ``CHANNELS_LAST_PARTS``.
    """
    backbone = getattr(model, 'backbone', None)
    parts = [part for name, part in model.named_children() if name.endswith(('neck', '_head'))]
    if isinstance(backbone, Backbone) and all(
        type(part).__name__ in CHANNELS_LAST_PARTS for part in parts
    ):
        backbone.output_format = torch.channels_last
        return True
    return False
