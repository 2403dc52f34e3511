"""Normalisation of NCHW maps, and folding BatchNorm into its neighbours."""

import torch
from mmcv.cnn import ConvModule
from torch import Tensor, nn

from ...upstream.batch_norm import BatchNorm


class ChannelLayerNorm(nn.LayerNorm):
    """LayerNorm over the channels of each pixel."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def for_maps(norm_cfg: dict) -> dict:
    """Return a copy of ``norm_cfg`` for NCHW maps, in which LayerNorm normalises the channels.

    mmcv's own ``'LN'`` would normalise a map's last axis, which is its width.
    """
    if norm_cfg['type'] in ('LN', 'LN2d'):
        return {**norm_cfg, 'type': ChannelLayerNorm}
    return dict(norm_cfg)


def fold_conv_module(module: ConvModule) -> None:
    """Fold a ``ConvModule``'s BatchNorm into its convolution, in place, if that is possible."""
    if module.order[:2] == ('conv', 'norm') and fold_into_previous_conv(module.conv, module.norm):
        setattr(module, module.norm_name, nn.Identity())


@torch.no_grad()
def fold_into_previous_conv(conv: nn.Module, norm: nn.Module) -> bool:
    """Fold a BatchNorm into the weights of the convolution before it, if that is possible.

    Returns:
        Whether the norm was folded. If so, the caller must remove the norm from the model.
    """
    # A subclass or a hook may compute its weight anew, as standardised convolutions do.
    plain = type(conv).__name__ == 'Conv2d' and isinstance(conv.weight, nn.Parameter)
    if not (plain and isinstance(conv, nn.Conv2d)):
        return False
    if (affine := _as_affine(norm)) is None:
        return False
    scale, shift = affine
    bias = shift if conv.bias is None else shift + scale * conv.bias
    _set_parameters(conv, conv.weight * scale.view(-1, 1, 1, 1), bias)
    return True


@torch.no_grad()
def fold_into_next_layer(norm: nn.Module, layer: nn.Linear | nn.Conv2d) -> nn.Module:
    """Fold a BatchNorm into the weights of the linear layer or 1×1 convolution after it.

    Returns:
        The module to use in the norm's place: an identity, or ``norm`` if it cannot be folded.
    """
    if (affine := _as_affine(norm)) is None:
        return norm
    scale, shift = affine
    weight = layer.weight.flatten(1)  # (out, in)
    bias = weight @ shift + (0 if layer.bias is None else layer.bias)
    _set_parameters(layer, (weight * scale).view_as(layer.weight), bias)
    return nn.Identity()


def _as_affine(norm: nn.Module) -> tuple[Tensor, Tensor] | None:
    """Return the per-channel scale and shift that a BatchNorm applies at inference.

    Return None for any other norm, and for a BatchNorm without running statistics.
    """
    if not isinstance(norm, BatchNorm) or norm.running_mean is None or norm.running_var is None:
        return None
    weight, bias = (norm.weight, norm.bias) if norm.affine else (1, 0)
    scale = weight * (norm.running_var + norm.eps).rsqrt()
    return scale, bias - scale * norm.running_mean


def _set_parameters(layer: nn.Linear | nn.Conv2d, weight: Tensor, bias: Tensor) -> None:
    """Give the layer a new weight and bias. Its old parameters are not modified."""
    layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(bias)
