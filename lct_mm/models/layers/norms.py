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
    """Make ``'LN'`` mean channels. mmcv's own would normalise a map's last axis, its width."""
    if norm_cfg['type'] in ('LN', 'LN2d'):
        return {**norm_cfg, 'type': ChannelLayerNorm}
    return dict(norm_cfg)


def fold_conv_module(module: ConvModule) -> None:
    """Move the BatchNorm behind a convolution into it."""
    if module.order[:2] == ('conv', 'norm') and fold_backward(module.conv, module.norm):
        setattr(module, module.norm_name, nn.Identity())


@torch.no_grad()
def fold_backward(conv: nn.Module, norm: nn.Module) -> bool:
    """Move a BatchNorm into the convolution before it. Returns whether it could be moved."""
    # A subclass or a hook may compute its weight anew, as standardised convolutions do.
    plain = type(conv).__name__ == 'Conv2d' and isinstance(conv.weight, nn.Parameter)
    if not (plain and isinstance(conv, nn.Conv2d)) or (affine := _as_affine(norm)) is None:
        return False
    scale, shift = affine
    bias = shift if conv.bias is None else shift + scale * conv.bias
    _replace(conv, conv.weight * scale.view(-1, 1, 1, 1), bias)
    return True


@torch.no_grad()
def fold_forward(norm: nn.Module, layer: nn.Linear | nn.Conv2d) -> nn.Module:
    """Move a BatchNorm into the point-wise layer behind it. Returns what is left of the norm."""
    if (affine := _as_affine(norm)) is None:
        return norm
    scale, shift = affine
    weight = layer.weight.flatten(1)  # (out, in)
    bias = weight @ shift + (0 if layer.bias is None else layer.bias)
    _replace(layer, (weight * scale).view_as(layer.weight), bias)
    return nn.Identity()


def _as_affine(norm: nn.Module) -> tuple[Tensor, Tensor] | None:
    """A norm's scale and shift at inference, or None if they depend on the input."""
    if not isinstance(norm, BatchNorm) or norm.running_mean is None or norm.running_var is None:
        return None
    weight, bias = (norm.weight, norm.bias) if norm.affine else (1, 0)
    scale = weight * (norm.running_var + norm.eps).rsqrt()
    return scale, bias - scale * norm.running_mean


def _replace(layer: nn.Linear | nn.Conv2d, weight: Tensor, bias: Tensor) -> None:
    layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(bias)
