"""LcT: Locally-Enhanced Cross-Window Vision Transformer (Wei and Wang, 2022)."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

from torch import nn

from ..common.backbone_names import DEFAULT_WEIGHTS
from ..common.errors import InputError
from . import arguments
from .arch import ARCHS, Arch, resolve_arch
from .backbone import Backbone
from .layers.blocks import Block, LayerStyle, Stage, downsample, stem
from .layers.groupings import CrossWindows, Grouping, LocalWindows, WholeMap

#: For each value of ``attention``, a function that builds the grouping from a window size.
GROUPINGS: dict[str, Callable[[int], Grouping]] = {
    'cross': CrossWindows,
    'local': LocalWindows,
    'global': lambda _window: WholeMap(),
}


class LcT(Backbone):
    """The LcT backbone: a convolutional stem and four stages of cross-window attention.

    It takes images of any size and returns a tuple of NCHW feature maps. The weights are random
    until :meth:`init_weights` is called. Outside a Runner, use :meth:`from_pretrained`.

    Args:
        arch: The size: ``'tiny'``, ``'small'`` or ``'base'``. It may also be a dict of
            ``stem_channels``, ``channels``, ``depths`` and ``num_heads`` (four numbers each) and
            ``downsample_ratio``.
        window_sizes: Each stage's window side M. Cross-window attention forms M² groups, so a
            larger window is cheaper. The weights do not depend on it.
        out_indices: The stages to return, from 0 to 3. Stages after the last of them are not built.
        output_stride: The largest stride of any stage: 32, 16 or 8. The weights do not depend on
            it. Double a stage's window each time its stride is halved, to keep its groups the same
            length.
        in_channels: The channels of the input. Pretrained RGB weights are adapted to it.
        drop_path_rate: The stochastic depth rate of the last block. It rises linearly from 0 in the
            first block.
        frozen_stages: -1 freezes nothing, 0 the stem, and n the stem and the first n stages.
        norm_eval: Whether to keep BatchNorm's running statistics fixed while training.
        norm_cfg: The norm used everywhere except after the local convolutions. The default is
            ``dict(type='BN')``. ``'LN'`` normalises over channels.
        act_cfg: The activation. The default is ``dict(type='SiLU')``.
        with_cp: Whether to recompute the blocks in the backward pass, to save memory.
        init_cfg: As in mmengine, but ``'Pretrained'`` loads the whole backbone or raises. Its
            checkpoint may be a path, a URL, a name such as ``'lct_base'``, or ``'auto'`` for the
            ImageNet weights that fit this architecture, if any do.
        attention: ``'cross'`` windows, ``'local'`` windows or ``'global'`` attention, as in the
            paper's Figure 1.
        ffn: The feed-forward network: ``'irb'`` (inverted residual block), or ``'mlp'``, which
            lacks its depth-wise convolution.
        ffn_dilation: The dilation of that depth-wise convolution.
        local_norm_cfg: The norm after the local convolution that precedes each stage's blocks. The
            default is ``dict(type='LN')``.
        **unknown: Any other argument raises an ``InputError``.

    Attributes:
        out_channels: The channels of each returned map.
        out_strides: The stride of each returned map, whose size is ceil(size / stride).

    Example:
        >>> backbone = LcT('small', out_indices=(2, 3)).eval()
        >>> [tuple(out.shape) for out in backbone(torch.randn(1, 3, 224, 224))]
        [(1, 144, 14, 14), (1, 192, 7, 7)]
    """

    def __init__(
        self,
        arch: str | Mapping[str, Any] = 'tiny',
        window_sizes: Sequence[int] = (7, 4, 2, 1),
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
        attention: str = 'cross',
        ffn: str = 'irb',
        ffn_dilation: int = 1,
        local_norm_cfg: dict | None = None,
        **unknown: Any,
    ) -> None:
        arguments.refuse_unknown('LcT', unknown, inspect.signature(LcT).parameters)
        size = resolve_arch(arch)
        super().__init__(
            in_channels,
            size.channels,
            out_indices,
            output_stride,
            frozen_stages,
            norm_eval,
            init_cfg,
        )
        self.arch = size
        self.window_sizes = arguments.four_positive('window_sizes', window_sizes)
        grouping = GROUPINGS[arguments.one_of('attention', attention, GROUPINGS)]
        style = LayerStyle(
            norm_cfg=arguments.layer_cfg('norm_cfg', norm_cfg, default='BN'),
            local_norm_cfg=arguments.layer_cfg('local_norm_cfg', local_norm_cfg, default='LN'),
            act_cfg=arguments.layer_cfg('act_cfg', act_cfg, default='SiLU'),
            ffn=arguments.one_of('ffn', ffn, ('irb', 'mlp')),
            ffn_dilation=arguments.positive('ffn_dilation', ffn_dilation),
            with_cp=arguments.one_of('with_cp', with_cp, (False, True)),
        )
        if ffn == 'mlp' and ffn_dilation != 1:
            raise InputError("An MLP has nothing to dilate. Drop ffn_dilation, or use ffn='irb'.")
        drop_step = arguments.rate('drop_path_rate', drop_path_rate) / (sum(size.depths) - 1)

        self.stem = stem(in_channels, size.stem_channels, style)
        self.stages = nn.ModuleList()
        for i, stride in enumerate(self.strides):
            channels, heads = size.channels[i], size.num_heads[i]
            first_block = sum(size.depths[:i])
            downsampling: nn.Module = nn.Identity()
            if i > 0:
                relative_stride = stride // self.strides[i - 1]
                downsampling = downsample(
                    size.channels[i - 1], channels, size.downsample_ratio, relative_stride, style
                )
            blocks = [
                Block(channels, heads, grouping(self.window_sizes[i]), drop_step * depth, style)
                for depth in range(first_block, first_block + size.depths[i])
            ]
            self.stages.append(Stage(downsampling, channels, blocks, style))

        self.settings = dict(
            type=type(self).__name__,
            **{
                name: value if isinstance(value, int) else list(value)
                for name, value in asdict(size).items()
            },
            window_sizes=list(self.window_sizes),
            output_stride=output_stride,
            attention=attention,
            ffn=ffn,
            ffn_dilation=ffn_dilation,
            activation=type(style.act()).__name__,
            norm=type(style.norm(size.channels[0])).__name__,
        )
        has_default_layers = (
            (ffn, ffn_dilation, self.settings['activation']) == ('irb', 1, 'SiLU')
            and self.settings['norm'] in ('BatchNorm2d', 'SyncBatchNorm')
            and style.local_norm_cfg['type'] in ('LN', 'LN2d')
        )
        size_name = next((name for name in ARCHS if ARCHS[name] == size), None)
        if has_default_layers and size_name:
            self.default_weights = DEFAULT_WEIGHTS[f'lct_{size_name}']
        self._freeze()

    @classmethod
    def _recorded_arguments(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the constructor's arguments that a checkpoint's ``settings`` determine."""
        recorded = super()._recorded_arguments(settings)
        if settings.get('type') in ('LcT', 'FocusLcT'):
            recorded['arch'] = {field.name: settings[field.name] for field in fields(Arch)}
            recorded['act_cfg'] = dict(type=settings['activation'])
            recorded.update(ffn=settings['ffn'], ffn_dilation=settings['ffn_dilation'])
        return recorded
