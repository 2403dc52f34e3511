"""The stem, blocks and stages of the paper's Figure 2."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import torch
from mmcv.cnn import ConvModule, build_activation_layer, build_norm_layer
from mmcv.cnn.bricks import DropPath
from torch import Tensor, nn

from .attention import GroupedAttention
from .groupings import Grouping
from .norms import fold_into_next_layer, for_maps
from .recompute import recomputed

STEM_STRIDES = (2, 1, 1, 2)
FFN_RATIO = 2


@dataclass(frozen=True)
class LayerStyle:
    """The layer options that apply to a whole backbone, with methods that build those layers."""

    norm_cfg: dict
    local_norm_cfg: dict
    act_cfg: dict
    ffn: str
    ffn_dilation: int
    with_cp: bool

    def norm(self, channels: int) -> nn.Module:
        """Build the norm layer for an NCHW map with this many channels."""
        return build_norm_layer(for_maps(self.norm_cfg), channels)[1]

    def act(self) -> nn.Module:
        """Build the activation layer."""
        return build_activation_layer(self.act_cfg)

    def conv(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int,
        stride: int = 1,
        groups: int = 1,
        act: bool = True,
    ) -> ConvModule:
        """Build a convolution, its norm and, if ``act``, its activation.

        The convolution is padded so that the output's size is ceil(size / stride).
        """
        return ConvModule(
            in_channels,
            out_channels,
            kernel,
            stride,
            padding=kernel // 2,
            groups=groups,
            norm_cfg=for_maps(self.norm_cfg),
            act_cfg=self.act_cfg if act else None,
        )


def stem(in_channels: int, widths: Sequence[int], style: LayerStyle) -> nn.Sequential:
    """Build the stem: four 3×3 convolutions with these output ``widths``, of total stride 4."""
    layers = []
    for width, stride in zip(widths, STEM_STRIDES, strict=True):
        layers.append(style.conv(in_channels, width, 3, stride))
        in_channels = width
    return nn.Sequential(*layers)


def downsample(
    in_channels: int, out_channels: int, ratio: int, stride: int, style: LayerStyle
) -> nn.Sequential:
    """Build the inverted residual block between two stages. ``ratio`` is its expansion ratio.

    It has no skip connection.
    """
    hidden = ratio * in_channels
    return nn.Sequential(
        style.conv(in_channels, hidden, 1),
        style.conv(hidden, hidden, 3, stride, groups=hidden),
        style.conv(hidden, out_channels, 1, act=False),
    )


def feed_forward(channels: int, style: LayerStyle) -> nn.Sequential:
    """Build a block's feed-forward network: the paper's inverted residual block, or a plain MLP.

    The MLP lacks the depth-wise convolution and its activation.
    """
    hidden = FFN_RATIO * channels
    dilation = style.ffn_dilation
    layers = OrderedDict(expand=nn.Conv2d(channels, hidden, 1), expand_act=style.act())
    if style.ffn == 'irb':
        layers['local'] = nn.Conv2d(
            hidden, hidden, 3, padding=dilation, dilation=dilation, groups=hidden
        )
        layers['local_act'] = style.act()
    layers['project'] = nn.Conv2d(hidden, channels, 1)
    return nn.Sequential(layers)


class Block(nn.Module):
    """A pre-norm transformer block on an NCHW map."""

    def __init__(
        self, channels: int, num_heads: int, grouping: Grouping, drop_path: float, style: LayerStyle
    ) -> None:
        super().__init__()
        self.attn_norm = style.norm(channels)
        self.attn = GroupedAttention(channels, num_heads, grouping)
        self.ffn_norm = style.norm(channels)
        self.ffn = feed_forward(channels, style)
        self.drop_path = DropPath(drop_path)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.drop_path(self.attn(self.attn_norm(x)))
        return x + self.drop_path(self.ffn(self.ffn_norm(x)))

    def fold_norms(self) -> None:
        """Fold each of the two norms, if it is a BatchNorm, into the layer that follows it."""
        self.attn_norm = fold_into_next_layer(self.attn_norm, self.attn.qkv)
        self.ffn_norm = fold_into_next_layer(self.ffn_norm, cast(nn.Conv2d, self.ffn.expand))


class Stage(nn.Module):
    """Downsampling, a local convolution, the blocks, and a fusion with the downsampled input."""

    def __init__(
        self, downsample: nn.Module, channels: int, blocks: Sequence[Block], style: LayerStyle
    ) -> None:
        super().__init__()
        self.with_cp = style.with_cp
        self.downsample = downsample
        self.local = replace(style, norm_cfg=style.local_norm_cfg).conv(channels, channels, 3)
        self.blocks = nn.ModuleList(blocks)
        self.fuse = nn.Sequential(
            style.conv(2 * channels, 2 * channels, 3, groups=2 * channels),
            style.conv(2 * channels, channels, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.downsample(x)
        y = self.local(x)
        for block in self.blocks:
            y = recomputed(block, y) if self.with_cp and self.training else block(y)
        return self.fuse(torch.cat([x, y], dim=1))
