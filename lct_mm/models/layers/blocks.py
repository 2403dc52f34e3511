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
from .norms import fold_forward, for_maps
from .recompute import recomputed

STEM_STRIDES = (2, 1, 1, 2)
FFN_RATIO = 2


@dataclass(frozen=True)
class Style:
    """The choices that hold throughout a backbone, and the layers built from them."""

    norm_cfg: dict
    local_norm_cfg: dict
    act_cfg: dict
    ffn: str
    ffn_dilation: int
    with_cp: bool

    def norm(self, channels: int) -> nn.Module:
        return build_norm_layer(for_maps(self.norm_cfg), channels)[1]

    def act(self) -> nn.Module:
        return build_activation_layer(self.act_cfg)

    def conv(
        self, c_in: int, c_out: int, kernel: int, stride: int = 1, groups: int = 1, act: bool = True
    ) -> ConvModule:
        """Convolution, norm and activation. The output's size is ceil(size / stride)."""
        return ConvModule(
            c_in,
            c_out,
            kernel,
            stride,
            padding=kernel // 2,
            groups=groups,
            norm_cfg=for_maps(self.norm_cfg),
            act_cfg=self.act_cfg if act else None,
        )


def stem(in_channels: int, widths: Sequence[int], style: Style) -> nn.Sequential:
    layers = zip((in_channels, *widths[:-1]), widths, STEM_STRIDES, strict=True)
    return nn.Sequential(*(style.conv(c_in, c_out, 3, stride) for c_in, c_out, stride in layers))


def downsample(c_in: int, c_out: int, ratio: int, stride: int, style: Style) -> nn.Sequential:
    """The inverted residual block between two stages."""
    hidden = ratio * c_in
    return nn.Sequential(
        style.conv(c_in, hidden, 1),
        style.conv(hidden, hidden, 3, stride, groups=hidden),
        style.conv(hidden, c_out, 1, act=False),
    )


def feed_forward(channels: int, style: Style) -> nn.Sequential:
    """The locally-enhanced IRB. Without its depth-wise convolution it is a plain MLP."""
    hidden, dilation = FFN_RATIO * channels, style.ffn_dilation
    layers = OrderedDict(expand=nn.Conv2d(channels, hidden, 1), expand_act=style.act())
    if style.ffn == 'irb':
        layers['local'] = nn.Conv2d(hidden, hidden, 3, 1, dilation, dilation, groups=hidden)
        layers['local_act'] = style.act()
    layers['project'] = nn.Conv2d(hidden, channels, 1)
    return nn.Sequential(layers)


class Block(nn.Module):
    """A pre-norm transformer block on an NCHW map."""

    def __init__(
        self, channels: int, num_heads: int, grouping: Grouping, drop_path: float, style: Style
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
        self.attn_norm = fold_forward(self.attn_norm, self.attn.qkv)
        self.ffn_norm = fold_forward(self.ffn_norm, cast(nn.Conv2d, self.ffn.expand))


class Stage(nn.Module):
    """Down-sampling, a local convolution, the blocks, and their fusion with the stage's input."""

    def __init__(
        self, downsample: nn.Module, channels: int, blocks: Sequence[Block], style: Style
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
