"""The focus-group paper's own proposal: Swin-T with focus groups in place of shifted windows."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from mmcv.cnn import build_activation_layer
from mmcv.cnn.bricks import DropPath
from mmcv.cnn.bricks.transformer import PatchEmbed
from torch import Tensor, nn

from ..common.backbone_names import DEFAULT_WEIGHTS
from ..common.errors import InputError
from ..upstream import installed
from . import arguments
from .backbone import Backbone
from .layers.focus import FocusGroupAttention
from .layers.recompute import recomputed

#: The size of Swin-T.
TINY = dict(channels=(96, 192, 384, 768), depths=(2, 2, 6, 2), num_heads=(3, 6, 12, 24))
PATCH_SIZE = 4


class FocusSwin(Backbone):
    """Swin-T with learned focus groups in place of its shifted windows. It needs mmpretrain.

    It has the methods of :class:`LcT`, and its ``out_channels`` and ``out_strides``. Each returned
    map has passed through a LayerNorm without weights.

    Args:
        arch: The size. Only ``'tiny'`` exists.
        num_groups: Each stage's number of groups. The default is the number of Swin's windows on a
            224×224 image.
        output_stride: The stride of the last stage. Only 32 is supported.
        norm_cfg: The norm, which must have ``type='LN'``: Swin's blocks take no other.
        act_cfg: The activation. The default is ``dict(type='GELU')``.
        img_size, assignment, start: As for :class:`FocusLcT`.
        out_indices, in_channels, drop_path_rate, frozen_stages: As for :class:`LcT`.
        norm_eval, with_cp, init_cfg: As for :class:`LcT`.
        **unknown: Any other argument raises an ``InputError``.

    Example:
        >>> FocusSwin(out_indices=(0, 1, 2, 3)).out_channels
        (96, 192, 384, 768)
    """

    plain_windows = 'local'

    def __init__(
        self,
        arch: str = 'tiny',
        num_groups: Sequence[int] = (64, 16, 4, 1),
        out_indices: int | Sequence[int] = (3,),
        output_stride: int = 32,
        in_channels: int = 3,
        drop_path_rate: float = 0.0,
        frozen_stages: int = -1,
        norm_eval: bool = False,
        norm_cfg: dict | None = None,
        act_cfg: dict | None = None,
        with_cp: bool = False,
        init_cfg: dict | list[dict] | None = None,
        img_size: int | Sequence[int] = 224,
        assignment: str = 'partition',
        start: str = 'random',
        **unknown: Any,
    ) -> None:
        arguments.refuse_unknown('FocusSwin', unknown, inspect.signature(FocusSwin).parameters)
        if not installed('mmpretrain'):
            raise InputError("FocusSwin is built from mmpretrain's Swin. Install mmpretrain 1.2.0.")
        # Importing mmpretrain's models takes seconds, which other backbones should not pay.
        from mmpretrain.models.backbones.swin_transformer import SwinBlock
        from mmpretrain.models.utils import PatchMerging

        arguments.one_of("FocusSwin's arch", arch, ('tiny',))
        arguments.one_of("FocusSwin's output_stride", output_stride, (32,))
        channels, depths, heads = TINY['channels'], TINY['depths'], TINY['num_heads']
        super().__init__(
            in_channels, channels, out_indices, output_stride, frozen_stages, norm_eval, init_cfg
        )
        self.num_groups = arguments.four_positive('num_groups', num_groups)
        grids = arguments.stage_grids('img_size', img_size)
        norm_cfg = arguments.layer_cfg('norm_cfg', norm_cfg, default='LN')
        arguments.one_of("The type of FocusSwin's norm_cfg", norm_cfg['type'], ('LN',))
        act_cfg = arguments.layer_cfg('act_cfg', act_cfg, default='GELU')
        ffn = dict(act_cfg=act_cfg)
        drop_step = arguments.rate('drop_path_rate', drop_path_rate) / (sum(depths) - 1)
        arguments.one_of('with_cp', with_cp, (False, True))

        self.stem = _Stem(in_channels, channels[0], norm_cfg)
        self.stages = nn.ModuleList()
        for i, width in enumerate(channels[: len(self.strides)]):
            blocks = []
            for depth in range(sum(depths[:i]), sum(depths[: i + 1])):
                drop = drop_step * depth
                swin = SwinBlock(width, heads[i], drop_path=drop, ffn_cfgs=ffn, norm_cfg=norm_cfg)
                attention = FocusGroupAttention(
                    width, heads[i], self.num_groups[i], grids[i], assignment, start, qkv_bias=True
                )
                swin.attn = _AttentionWithDropPath(attention, drop)
                blocks.append(_Block(width, swin))
            merging = PatchMerging(channels[i - 1], width, norm_cfg=norm_cfg) if i else None
            self.stages.append(_Stage(merging, blocks, with_cp))
        for layer in self.modules():
            if isinstance(layer, nn.Linear):  # Swin initialises its linear layers this way.
                nn.init.trunc_normal_(layer.weight, std=0.02)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

        self.settings = dict(
            type=type(self).__name__,
            **{name: list(values) for name, values in TINY.items()},
            num_groups=list(self.num_groups),
            assignment=assignment,
            activation=type(build_activation_layer(act_cfg)).__name__,
        )
        if self.settings['activation'] == 'GELU':
            self.default_weights = DEFAULT_WEIGHTS['focus_swin_tiny']
        self._freeze()

    def _output(self, x: Tensor) -> Tensor:
        """Apply LayerNorm to a stage's feature map, and convert it to the output memory format."""
        # Unlike Swin's output norms, this one has no weights. A classifier trains only the last
        # stage's norm, so its checkpoint would lack the weights of the others.
        normed = F.layer_norm(x.permute(0, 2, 3, 1), (int(x.shape[1]),))
        return super()._output(normed.permute(0, 3, 1, 2))


class _Stem(PatchEmbed):
    """Swin's patch embedding, changed to return an NCHW map."""

    def __init__(self, in_channels: int, width: int, norm_cfg: dict) -> None:
        super().__init__(
            in_channels, width, kernel_size=PATCH_SIZE, stride=PATCH_SIZE, norm_cfg=norm_cfg
        )

    def forward(self, x: Tensor) -> Tensor:
        return _as_map(*super().forward(x))


class _AttentionWithDropPath(nn.Module):
    """Focus-group attention and stochastic depth, which ``SwinBlock`` leaves to its ``attn``."""

    def __init__(self, attention: FocusGroupAttention, rate: float) -> None:
        super().__init__()
        self.focus = attention
        self.drop_path = DropPath(rate)

    def forward(self, x: Tensor, hw_shape: Sequence[int]) -> Tensor:
        return self.drop_path(self.focus(x, hw_shape))


class _Block(nn.Module):
    """A Swin block on an NCHW map, after a depth-wise convolution that encodes position.

    The convolution replaces Swin's relative position bias, which has no meaning in a focus group.
    """

    def __init__(self, width: int, swin: nn.Module) -> None:
        super().__init__()
        self.position = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.swin = swin

    def forward(self, x: Tensor) -> Tensor:
        tokens, size = _as_tokens(x + self.position(x))
        return _as_map(self.swin(tokens, size), size)


class _Stage(nn.Module):
    """Patch merging, except in the first stage, and then the stage's blocks."""

    def __init__(self, merging: nn.Module | None, blocks: Sequence[_Block], with_cp: bool) -> None:
        super().__init__()
        self.downsample = merging
        self.blocks = nn.ModuleList(blocks)
        self.with_cp = with_cp

    def forward(self, x: Tensor) -> Tensor:
        if self.downsample is not None:
            x = _as_map(*self.downsample(*_as_tokens(x)))
        for block in self.blocks:
            x = recomputed(block, x) if self.with_cp and self.training else block(x)
        return x


def _as_tokens(x: Tensor) -> tuple[Tensor, tuple[int, int]]:
    """Return an NCHW map as (batch, tokens, channels), and the map's (height, width)."""
    return x.permute(0, 2, 3, 1).flatten(1, 2), (x.shape[2], x.shape[3])


def _as_map(tokens: Tensor, size: tuple[int, int]) -> Tensor:
    """Return (batch, tokens, channels) as an NCHW map whose (height, width) is ``size``."""
    return tokens.unflatten(1, size).permute(0, 3, 1, 2)
