"""What every backbone here does alike: outputs, freezing, loading and deploying."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import torch
from mmcv.cnn import ConvModule
from mmengine.logging import print_log
from mmengine.model import BaseModule, PretrainedInit, initialize
from torch import Tensor, nn

from ..checkpoints.io import read_checkpoint
from ..checkpoints.loading import load_backbone
from ..checkpoints.metadata import read_metadata
from ..common.backbone_names import AUTO, DEFAULT_WEIGHTS
from ..common.errors import InputError
from ..upstream.batch_norm import BatchNorm
from . import arguments
from .arguments import NUM_STAGES
from .layers.blocks import Block
from .layers.focus import FocusGroups, window_weights
from .layers.norms import fold_conv_module

B = TypeVar('B', bound='Backbone')


class Backbone(BaseModule):
    """A stem and up to four stages. Takes images of any size and returns a tuple of NCHW maps.

    Attributes:
        out_channels: The channels of each returned map.
        out_strides: The stride of each returned map, whose size is ceil(size / stride).
    """

    is_init: bool
    stem: nn.Module
    #: Each has ``blocks``, and may have a ``downsample`` before them.
    stages: nn.ModuleList
    #: What a checkpoint records of this backbone.
    settings: dict[str, Any]
    #: The name of the ImageNet weights that fit it, if any do.
    default_weights: str | None = None
    #: The windows of its twin without focus groups, whose checkpoints it takes.
    plain_windows = 'cross'
    #: The layout of the returned maps. Inside they have channels last, but some heads call `view`.
    output_format = torch.contiguous_format

    def __init__(
        self,
        in_channels: int,
        channels: Sequence[int],
        out_indices: int | Sequence[int],
        output_stride: int,
        frozen_stages: int,
        norm_eval: bool,
        init_cfg: dict | list[dict] | None,
    ) -> None:
        super().__init__(init_cfg)
        self.in_channels = arguments.positive('in_channels', in_channels)
        self.out_indices = arguments.stage_indices('out_indices', out_indices)
        self.output_stride = arguments.one_of('output_stride', output_stride, (8, 16, 32))
        self.frozen_stages = arguments.one_of('frozen_stages', frozen_stages, range(-1, 5))
        self.norm_eval = arguments.one_of('norm_eval', norm_eval, (False, True))
        self.deployed = False
        #: The stride of each stage that is built: none after the last one returned.
        self.strides = [min(4 << i, output_stride) for i in range(max(self.out_indices) + 1)]
        self.out_channels = tuple(channels[i] for i in self.out_indices)
        self.out_strides = tuple(self.strides[i] for i in self.out_indices)
        #: What a whole backbone's checkpoint holds and this one has no use for.
        self.unbuilt_prefixes = tuple(f'stages.{i}.' for i in range(len(self.strides), NUM_STAGES))

    @classmethod
    def from_pretrained(cls: type[B], weights: str | Path, **arguments: Any) -> B:
        """Build the backbone and load its weights, for use in plain PyTorch.

        Args:
            weights: A name such as ``'lct_base'``, or a checkpoint's path or URL.
            **arguments: The constructor's arguments, such as ``out_indices`` or ``in_channels``.
                The size and the layers are those that the weights record.

        Returns:
            The backbone, in evaluation mode. Call ``train()`` to fine-tune it.

        Example:
            >>> backbone = LcT.from_pretrained('lct_base', out_indices=(1, 2, 3), in_channels=1)
        """
        source = DEFAULT_WEIGHTS.get(str(weights), weights)
        checkpoint = read_checkpoint(source)
        recorded = read_metadata(checkpoint, source).get('backbone') or {}
        backbone = cls(**{**cls._recorded_arguments(recorded), **arguments})
        load_backbone(backbone, checkpoint, source)
        backbone.is_init = True
        return backbone.eval()

    @classmethod
    def _recorded_arguments(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the constructor's arguments that a checkpoint's ``settings`` determine."""
        return {name: settings[name] for name in ('num_groups', 'assignment') if name in settings}

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        # Attention and LayerNorm want channels last, and the convolutions are faster so.
        x = self.stem(x.contiguous(memory_format=torch.channels_last))
        maps = []
        for stage in self.stages:
            x = stage(x)
            maps.append(x)
        return tuple(self._output(maps[i]) for i in self.out_indices)

    def train(self: B, mode: bool = True) -> B:
        if mode and self.deployed:
            raise InputError(
                f'This {type(self).__name__} has been switched to deploy. Build a new one to train.'
            )
        super().train(mode)
        for part in self._frozen_parts():
            part.eval()
        if self.norm_eval:
            for module in self.modules():
                if isinstance(module, BatchNorm):  # SyncBN and its one-process stand-in too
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
            source = self.default_weights if step['checkpoint'] == AUTO else step['checkpoint']
            if source is None:
                print_log(
                    'No pretrained weights fit this backbone, so it starts random.', 'current'
                )
                continue
            count = load_backbone(self, read_checkpoint(source), source, step.get('prefix'))
            print_log(f'Loaded the whole backbone ({count} tensors) from {source}.', 'current')
        self.is_init = True

    def convert_state(self, state: dict[str, Tensor], prefix: str, source: object) -> dict:
        """The focus groups that a checkpoint without any stands for."""
        if added := window_weights(self, state, prefix, self.plain_windows):
            print_log(
                f'{source} has no focus groups, so they start as {self.plain_windows}-windows.',
                'current',
            )
        return added

    def get_layer_depth(self, param_name: str, prefix: str = '') -> tuple[int, int]:
        """A parameter's depth and the number of depths, for layer-wise learning-rate decay.

        The stem is 0, each block is one more, and all outside the backbone is the last. A stage's
        other layers count with the block next to them.
        """
        depths = [len(cast(nn.ModuleList, stage.blocks)) for stage in self.stages]
        count = sum(depths) + 2
        if param_name.startswith(f'{prefix}stem.'):
            return 0, count
        if not param_name.startswith(f'{prefix}stages.'):
            return count - 1, count
        _, stage, part, index, *_ = param_name.removeprefix(prefix).split('.')
        block = int(index) if part == 'blocks' else depths[int(stage)] - 1 if part == 'fuse' else 0
        return 1 + sum(depths[: int(stage)]) + block, count

    def switch_to_deploy(self) -> None:
        """Fold every BatchNorm and fix the focus groups, for inference. Load the weights first."""
        self.eval()
        for module in list(self.modules()):
            if isinstance(module, ConvModule):
                fold_conv_module(module)
            elif isinstance(module, Block):
                module.fold_norms()
            elif isinstance(module, FocusGroups):
                module.fix()
        self.to(memory_format=torch.channels_last)
        self.deployed = True

    def _output(self, x: Tensor) -> Tensor:
        return x.contiguous(memory_format=self.output_format)

    def _freeze(self) -> None:
        """The last step of building."""
        for part in self._frozen_parts():
            part.requires_grad_(False)
        self.train()

    def _frozen_parts(self) -> list[nn.Module]:
        return [self.stem, *self.stages][: self.frozen_stages + 1]
