"""Initialises an SSD head so that it learns from its first steps."""

import math
from typing import Any

import torch
from mmengine.registry import WEIGHT_INITIALIZERS
from torch import nn


@WEIGHT_INITIALIZERS.register_module()
class LcTSSDInit:
    """An ``init_cfg`` for an ``SSDHead``, under which every anchor starts as background.

    mmdet's SSDLite starts each class as likely as the background. It also starts the depth-wise
    convolutions so small that the norms behind them divide by their epsilon. This sets only the
    output layers, and leaves the others with the usual Kaiming initialisation.

    Args:
        prior: The probability, at the start, that an anchor holds an object of any class.

    Example:
        >>> model = dict(bbox_head=dict(init_cfg=dict(_delete_=True, type='LcTSSDInit')))
    """

    def __init__(self, prior: float = 0.01) -> None:
        self.prior = prior

    @torch.no_grad()
    def __call__(self, head: Any) -> None:
        """Initialise the last layer of each of the head's class and box branches, in place."""
        for layers in (*head.cls_convs, *head.reg_convs):
            nn.init.normal_(layers[-1].weight, std=0.01)
            nn.init.zeros_(layers[-1].bias)
        background_bias = math.log(head.num_classes * (1 - self.prior) / self.prior)
        for layers in head.cls_convs:
            layers[-1].bias.view(-1, head.cls_out_channels)[:, -1] = background_bias
