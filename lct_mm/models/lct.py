"""LcT: Locally-Enhanced Cross-Window Vision Transformer (Wei and Wang, 2022)."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmengine.logging import print_log
from mmengine.model import BaseModule, PretrainedInit, initialize
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..errors import InputError
from . import arguments
from .arch import resolve_arch
from .arguments import NUM_STAGES
from .layers.blocks import Block, Stage, Style, downsample, stem
from .layers.groupings import CrossWindows, Grouping, LocalWindows, WholeMap
from .layers.norms import fold_conv_module
from .weights import load_backbone, read_checkpoint

GROUPINGS: dict[str, Callable[[int], Grouping]] = {
    'cross': CrossWindows,
    'local': LocalWindows,
    'global': lambda _window: WholeMap(),
}


class LcT(BaseModule):
    """A convolutional stem and four stages of cross-window attention.

    Takes images of any size and returns a tuple of NCHW maps of size ceil(size / stride).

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
        init_cfg: As in mmengine, but ``'Pretrained'`` loads the whole backbone or raises.
        attention: ``'cross'``, ``'local'`` or ``'global'``, as in the paper's Figure 1.
        ffn: ``'irb'``, or ``'mlp'`` to drop its depth-wise convolution.
        ffn_dilation: The dilation of that convolution.
        local_norm_cfg: The norm behind each stage's local convolution. LN by default.

    Attributes:
        out_channels: The channels of each returned map.
        out_strides: The stride of each returned map.
    """

    is_init: bool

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
        super().__init__(init_cfg)
        self.arch = size = resolve_arch(arch)
        self.window_sizes = arguments.four_positive('window_sizes', window_sizes)
        self.out_indices = arguments.stage_indices('out_indices', out_indices)
        self.output_stride = arguments.one_of('output_stride', output_stride, (8, 16, 32))
        self.frozen_stages = arguments.one_of('frozen_stages', frozen_stages, range(-1, 5))
        self.norm_eval = arguments.one_of('norm_eval', norm_eval, (False, True))
        self.deployed = False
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
        strides = [min(4 << i, output_stride) for i in range(NUM_STAGES)]

        self.stem = stem(arguments.positive('in_channels', in_channels), size.stem_channels, style)
        self.stages = nn.ModuleList()
        for i in range(max(self.out_indices) + 1):
            channels, heads, first = size.channels[i], size.num_heads[i], sum(size.depths[:i])
            entry: nn.Module = nn.Identity()
            if i > 0:
                step = strides[i] // strides[i - 1]
                entry = downsample(
                    size.channels[i - 1], channels, size.downsample_ratio, step, style
                )
            blocks = [
                Block(channels, heads, grouping(self.window_sizes[i]), drop_step * depth, style)
                for depth in range(first, first + size.depths[i])
            ]
            self.stages.append(Stage(entry, channels, blocks, style))

        self.out_channels = tuple(size.channels[i] for i in self.out_indices)
        self.out_strides = tuple(strides[i] for i in self.out_indices)
        #: What a whole LcT's checkpoint holds and this one has no use for.
        self.unbuilt_prefixes = tuple(f'stages.{i}.' for i in range(len(self.stages), NUM_STAGES))
        #: What a checkpoint records of this backbone.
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
        for part in self._frozen_parts():
            part.requires_grad_(False)
        self.train()

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        # Attention and LayerNorm want channels last, and the convolutions are faster so.
        x = self.stem(x.contiguous(memory_format=torch.channels_last))
        maps = []
        for stage in self.stages:
            x = stage(x)
            maps.append(x)
        return tuple(maps[i].contiguous() for i in self.out_indices)  # some heads call `view`

    def train(self, mode: bool = True) -> 'LcT':
        if mode and self.deployed:
            raise InputError('This LcT has been switched to deploy. Build a new one to train.')
        super().train(mode)
        for part in self._frozen_parts():
            part.eval()
        if self.norm_eval:
            for module in self.modules():
                if isinstance(module, _BatchNorm):  # SyncBN and its one-process stand-in too
                    module.eval()
        return self

    def init_weights(self) -> None:
        """Apply ``init_cfg``. Without one, the layers keep the weights they were built with."""
        if self.is_init:
            return
        steps = [self.init_cfg] if isinstance(self.init_cfg, dict) else self.init_cfg or []
        pretrained = [step for step in steps if step['type'] in ('Pretrained', PretrainedInit)]
        initialize(self, [step for step in steps if step not in pretrained])
        for step in pretrained:
            source = step['checkpoint']
            count = load_backbone(self, read_checkpoint(source), source, step.get('prefix'))
            print_log(f'Loaded the whole backbone ({count} tensors) from {source}.', 'current')
        self.is_init = True

    def get_layer_depth(self, param_name: str, prefix: str = '') -> tuple[int, int]:
        """A parameter's depth and the number of depths, for layer-wise learning-rate decay.

        The stem is 0, each block is one more, and all outside the backbone is the last. A stage's
        convolutions count with the block next to them.
        """
        depths = self.arch.depths[: len(self.stages)]
        count = sum(depths) + 2
        if param_name.startswith(f'{prefix}stem.'):
            return 0, count
        if not param_name.startswith(f'{prefix}stages.'):
            return count - 1, count
        _, stage, part, index, *_ = param_name.removeprefix(prefix).split('.')
        block = int(index) if part == 'blocks' else depths[int(stage)] - 1 if part == 'fuse' else 0
        return 1 + sum(depths[: int(stage)]) + block, count

    def switch_to_deploy(self) -> None:
        """Fold every BatchNorm into its neighbour, for inference. Load the weights first."""
        self.eval()
        for module in list(self.modules()):
            if isinstance(module, ConvModule):
                fold_conv_module(module)
            elif isinstance(module, Block):
                module.fold_norms()
        self.deployed = True

    def _frozen_parts(self) -> list[nn.Module]:
        return [self.stem, *self.stages][: self.frozen_stages + 1]
