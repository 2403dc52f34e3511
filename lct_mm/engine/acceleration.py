"""Makes a model train fast, without changing its weights, its loss or how it is scored."""

from functools import partial
from typing import Any

import torch
from mmengine.utils import apply_to
from torch import Tensor, nn

from ..common.defaults import PRECISIONS
from ..models.layout import keep_channels_last
from .segmentation_loss import FastSegmentationLoss, has_standard_segmentation_loss
from .ssd_loss import BatchedSSDLoss, has_standard_ssd_loss

#: Parts whose ``forward`` is only layers. The losses and all other parts stay in fp32.
AUTOCAST_PARTS = (
    *('LcTPoolingNeck', 'SSDNeck', 'SSDHead', 'FPN', 'RetinaHead', 'RPNHead'),
    *('ASPPHead', 'DepthwiseSeparableASPPHead', 'FCNHead', 'PSPHead', 'UPerHead', 'SegformerHead'),
)
#: PyTorch gives a point-wise convolution to oneDNN on one thread only from this batch size on.
ONEDNN_BATCH = 16


def accelerate(model: Any) -> None:
    """Give a model faster layouts, kernels and losses, which differ from its own in rounding."""
    keep_channels_last(model)
    batch_ssd_loss(model)
    for module in model.modules():
        if has_standard_segmentation_loss(module):
            module.loss_by_feat = FastSegmentationLoss(module)
        if type(module) is nn.Conv2d and _is_slow_on_cpu(module):
            module.forward = partial(_convolve, module)  # type: ignore[method-assign]


def batch_ssd_loss(model: Any) -> None:
    """Give an SSD head our loss, which is faster and knows ``learn_backgrounds``."""
    if has_standard_ssd_loss(head := getattr(model, 'bbox_head', None)):
        head.loss_by_feat = BatchedSSDLoss(head)  # type: ignore[union-attr]


def set_training_precision(model: nn.Module, precision: str) -> None:
    """Run the network in bf16 while it trains, if that is the precision. Validation stays fp32."""
    if precision == 'bf16':
        _autocast_network(model, torch.bfloat16, training=True)


def set_inference_precision(model: nn.Module, precision: str) -> None:
    if precision != 'fp32':
        _autocast_network(model, getattr(torch, PRECISIONS[precision]), training=False)


def _autocast_network(model: nn.Module, dtype: torch.dtype, training: bool) -> None:
    """Run the backbone and the plain necks and heads in ``dtype``, in that one mode."""
    for name, part in model.named_children():
        if name == 'backbone' or type(part).__name__ in AUTOCAST_PARTS:
            part.forward = partial(_autocast_forward, part, dtype, training)


def _autocast_forward(
    part: nn.Module, dtype: torch.dtype, training: bool, *args: Any, **kwargs: Any
) -> Any:
    if part.training != training:
        return type(part).forward(part, *args, **kwargs)
    with torch.autocast(next(part.parameters(), torch.empty(0)).device.type, dtype):
        outputs = type(part).forward(part, *args, **kwargs)
    if isinstance(getattr(part, 'loss_by_feat', None), BatchedSSDLoss) and training:
        return outputs  # it converts only the few rows that it needs
    return apply_to(outputs, lambda each: getattr(each, 'dtype', None) == dtype, Tensor.float)


def _is_slow_on_cpu(conv: nn.Conv2d) -> bool:
    pointwise = conv.kernel_size == conv.stride == (1, 1) and conv.padding == (0, 0)
    return pointwise or (conv.groups > 1 and (conv.stride, conv.dilation) != ((1, 1), (1, 1)))


def _convolve(conv: nn.Conv2d, x: Tensor) -> Tensor:
    if x.device.type != 'cpu' or not conv.training or x.dim() != 4:
        return nn.Conv2d.forward(conv, x)
    if conv.kernel_size != (1, 1):  # in bf16, oneDNN has no fast backward pass for these
        with torch.autocast('cpu', enabled=False):
            return nn.Conv2d.forward(conv, x.float()).to(x.dtype)
    batch, channels, height, width = x.shape
    if batch >= ONEDNN_BATCH or x.stride(1) != 1:
        return nn.Conv2d.forward(conv, x)
    rows = x.permute(0, 2, 3, 1).reshape(batch * height, 1, width, channels).permute(0, 3, 1, 2)
    out = nn.Conv2d.forward(conv, rows).permute(0, 2, 3, 1)
    return out.reshape(batch, height, width, -1).permute(0, 3, 1, 2)
