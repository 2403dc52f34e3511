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

#: The necks and heads that can run under autocast, because their ``forward`` only applies layers.
#: The losses, and all other necks and heads, stay in fp32.
AUTOCAST_PARTS = (
    'LcTPoolingNeck',
    'SSDNeck',
    'SSDHead',
    'FPN',
    'RetinaHead',
    'RPNHead',
    'ASPPHead',
    'DepthwiseSeparableASPPHead',
    'FCNHead',
    'PSPHead',
    'UPerHead',
    'SegformerHead',
)
#: On one thread, PyTorch uses oneDNN for a point-wise convolution only from this batch size on.
MIN_ONEDNN_BATCH = 16


def accelerate(model: Any) -> None:
    """Switch a model, in place, to faster layouts, convolutions and losses.

    The results differ from the model's original results only in rounding.
    """
    keep_channels_last(model)
    use_batched_ssd_loss(model)
    for module in model.modules():
        if has_standard_segmentation_loss(module):
            module.loss_by_feat = FastSegmentationLoss(module)
        if type(module) is nn.Conv2d and _is_slow_on_cpu(module):
            module.forward = partial(_fast_conv_forward, module)  # type: ignore[method-assign]


def use_batched_ssd_loss(model: Any) -> None:
    """Replace the loss of a model's SSD head, if it is standard, with :class:`BatchedSSDLoss`.

    That loss is faster than mmdet's, and supports the ``learn_backgrounds`` setting.
    """
    head: Any = getattr(model, 'bbox_head', None)
    if has_standard_ssd_loss(head):
        head.loss_by_feat = BatchedSSDLoss(head)


def set_training_precision(model: nn.Module, precision: str) -> None:
    """Make the network train under autocast if ``precision`` is bf16. Validation stays in fp32."""
    if precision == 'bf16':
        _autocast_network(model, torch.bfloat16, training=True)
        use_fp32_layer_norms(model)


def use_fp32_layer_norms(model: nn.Module) -> None:
    """Make a model's LayerNorms compute in fp32 while they train on a CPU, as they do on a GPU.

    PyTorch's CPU kernel sums the gradients of the weight and the bias in bf16. Over the 100,000
    tokens of an ordinary batch, that loses most of their value.
    """
    for module in model.modules():
        if isinstance(module, nn.LayerNorm):
            module.forward = partial(_fp32_norm_forward, module)  # type: ignore[method-assign]


def _fp32_norm_forward(norm: nn.Module, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Apply a norm, in fp32 if it trains on a CPU. The output has the input's type."""
    if x.device.type != 'cpu' or not norm.training:
        return type(norm).forward(norm, x, *args, **kwargs)
    return type(norm).forward(norm, x.float(), *args, **kwargs).to(x.dtype)


def set_inference_precision(model: nn.Module, precision: str) -> None:
    """Make the network run under autocast in eval mode, unless ``precision`` is fp32."""
    if precision != 'fp32':
        _autocast_network(model, getattr(torch, PRECISIONS[precision]), training=False)


def _autocast_network(model: nn.Module, dtype: torch.dtype, training: bool) -> None:
    """Wrap the backbone, and the necks and heads in ``AUTOCAST_PARTS``, in autocast to ``dtype``.

    Autocast applies only in training mode if ``training`` is True, and otherwise only in eval mode.
    """
    for name, part in model.named_children():
        if name == 'backbone' or type(part).__name__ in AUTOCAST_PARTS:
            part.forward = partial(_autocast_forward, part, dtype, training)


def _autocast_forward(
    part: nn.Module, dtype: torch.dtype, training: bool, *args: Any, **kwargs: Any
) -> Any:
    """Run a backbone, neck or head under autocast, and convert its outputs back to fp32.

    If the part's mode is not the one that ``training`` selects, the part runs without autocast.
    """
    if part.training != training:
        return type(part).forward(part, *args, **kwargs)
    with torch.autocast(next(part.parameters(), torch.empty(0)).device.type, dtype):
        outputs = type(part).forward(part, *args, **kwargs)
    if isinstance(getattr(part, 'loss_by_feat', None), BatchedSSDLoss) and training:
        return outputs  # This loss converts only the few rows that it needs to fp32.
    return apply_to(outputs, lambda output: getattr(output, 'dtype', None) == dtype, Tensor.float)


def _is_slow_on_cpu(conv: nn.Conv2d) -> bool:
    """Return True for a point-wise convolution, or a grouped one that is strided or dilated."""
    is_pointwise = conv.kernel_size == conv.stride == (1, 1) and conv.padding == (0, 0)
    is_strided_or_dilated = conv.stride != (1, 1) or conv.dilation != (1, 1)
    return is_pointwise or (conv.groups > 1 and is_strided_or_dilated)


def _fast_conv_forward(conv: nn.Conv2d, x: Tensor) -> Tensor:
    """Apply a convolution in a way that avoids PyTorch's slow kernels while it trains on a CPU.

    A kernel larger than 1×1 runs in fp32. A 1×1 kernel takes each row of a small channels-last
    batch as an image, so that the batch is large enough for oneDNN. Other cases run as usual.
    """
    if x.device.type != 'cpu' or not conv.training or x.dim() != 4:
        return nn.Conv2d.forward(conv, x)
    if conv.kernel_size != (1, 1):  # oneDNN has no fast bf16 backward pass for these layers.
        with torch.autocast('cpu', enabled=False):
            return nn.Conv2d.forward(conv, x.float()).to(x.dtype)
    batch, channels, height, width = x.shape
    if batch >= MIN_ONEDNN_BATCH or x.stride(1) != 1:
        return nn.Conv2d.forward(conv, x)
    rows = x.permute(0, 2, 3, 1).reshape(batch * height, 1, width, channels).permute(0, 3, 1, 2)
    out = nn.Conv2d.forward(conv, rows).permute(0, 2, 3, 1)
    return out.reshape(batch, height, width, -1).permute(0, 3, 1, 2)
