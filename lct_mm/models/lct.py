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
from .layers.blocks import Block, Stage, Style, downsample, stem
from .layers.groupings import CrossWindows, Grouping, LocalWindows, WholeMap

GROUPINGS: dict[str, Callable[[int], Grouping]] = {
    'cross': CrossWindows,
    'local': LocalWindows,
    'global': lambda _window: WholeMap(),
}


class LcT(Backbone):
    """A convolutional stem and four stages of cross-window attention.

    Args:
        arch: ``'tiny'``, ``'small'``, ``'base'``, or a dict with the fields of ``Arch``.
        window_sizes: Each stage's window. It changes no weight.
        out_indices: The stages to return. Stages after the last of them are not built.
        output_stride: 32, 16 or 8. It changes no weight. Double a stage's window for each
            stride that it loses, to keep its groups as long.
        in_channels: The channels of the input.
        drop_path_rate: The last block's stochastic depth. It rises linearly from 0.
        frozen_stages: -1 freezes nothing, 0 the stem, and n the first n stages too.
        norm_eval: Keep BatchNorm's statistics fixed while training.
        norm_cfg: Every norm but the local convolution's. BN by default.
        act_cfg: The activation. SiLU by default.
        with_cp: Recompute the blocks in the backward pass, to save memory.
        init_cfg: As in mmengine, but ``'Pretrained'`` loads the whole backbone or raises. Its
            checkpoint may be a name such as ``'lct_base'``, or ``'auto'`` for whichever fits.
        attention: ``'cross'``, ``'local'`` or ``'global'``, as in the paper's Figure 1.
        ffn: ``'irb'``, or ``'mlp'`` to drop its depth-wise convolution.
        ffn_dilation: The dilation of that convolution.
        local_norm_cfg: The norm behind each stage's local convolution. LN by default.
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
        style = Style(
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
            channels, heads, first = size.channels[i], size.num_heads[i], sum(size.depths[:i])
            entry: nn.Module = nn.Identity()
            if i > 0:
                step = stride // self.strides[i - 1]
                entry = downsample(
                    size.channels[i - 1], channels, size.downsample_ratio, step, style
                )
            blocks = [
                Block(channels, heads, grouping(self.window_sizes[i]), drop_step * depth, style)
                for depth in range(first, first + size.depths[i])
            ]
            self.stages.append(Stage(entry, channels, blocks, style))

        self.settings = dict(
            type=type(self).__name__,
            **{name: v if isinstance(v, int) else list(v) for name, v in asdict(size).items()},
            window_sizes=list(self.window_sizes),
            output_stride=output_stride,
            attention=attention,
            ffn=ffn,
            ffn_dilation=ffn_dilation,
            activation=type(style.act()).__name__,
            norm=type(style.norm(size.channels[0])).__name__,
        )
        usual = (
            (ffn, ffn_dilation, self.settings['activation']) == ('irb', 1, 'SiLU')
            and self.settings['norm'] in ('BatchNorm2d', 'SyncBatchNorm')
            and style.local_norm_cfg['type'] in ('LN', 'LN2d')
        )
        if usual and (names := [name for name, each in ARCHS.items() if each == size]):
            self.default_weights = DEFAULT_WEIGHTS[f'lct_{names[0]}']
        self._freeze()

    @classmethod
    def _recorded_arguments(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        recorded = super()._recorded_arguments(settings)
        if settings.get('type') in ('LcT', 'FocusLcT'):
            recorded['arch'] = {field.name: settings[field.name] for field in fields(Arch)}
            recorded['act_cfg'] = dict(type=settings['activation'])
            recorded.update(ffn=settings['ffn'], ffn_dilation=settings['ffn_dilation'])
        return recorded
