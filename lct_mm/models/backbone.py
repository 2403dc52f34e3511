"""The base class of the backbones: outputs, freezing, loading weights and deploying."""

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
from .arguments import NUM_STAGES, STAGE_STRIDES
from .layers.blocks import Block
from .layers.focus import FocusGroups, window_weights
from .layers.norms import fold_conv_module

B = TypeVar('B', bound='Backbone')


class Backbone(BaseModule):
    """A stem and up to four stages. Takes images of any size and returns a tuple of NCHW maps.

    A subclass builds ``stem`` and ``stages``, sets ``settings``, and then calls ``_freeze``. The
    arguments are described in :class:`LcT`, except ``channels``, which gives each stage's width.

    Attributes:
        in_channels: The channels of the input.
        out_indices: The stages whose feature maps are returned, from 0 to 3.
        out_channels: The channels of each returned map.
        out_strides: The stride of each returned map, whose size is ceil(size / stride).
        deployed: Whether :meth:`switch_to_deploy` has been called.
    """

    is_init: bool
    stem: nn.Module
    #: Each stage has ``blocks``, and may have a ``downsample`` before them.
    stages: nn.ModuleList
    #: The description of the architecture that is saved in checkpoints.
    settings: dict[str, Any]
    #: The name of the ImageNet weights that fit this architecture, or None if there are none.
    default_weights: str | None = None
    #: The kind of windows in this backbone's version without focus groups. When a checkpoint of
    #: that version is loaded, the focus groups start as such windows.
    plain_windows = 'cross'
    #: The memory format of the returned maps. The backbone computes with channels last, but some
    #: heads call `view`, which needs contiguous maps.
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
        num_built = max(self.out_indices) + 1
        #: The stride of each stage that is built. Stages after the last output are not built.
        self.strides = [min(stride, output_stride) for stride in STAGE_STRIDES[:num_built]]
        self.out_channels = tuple(channels[i] for i in self.out_indices)
        self.out_strides = tuple(self.strides[i] for i in self.out_indices)
        #: The state-dict prefixes of the stages that are not built. Loading ignores these keys.
        self.unbuilt_prefixes = tuple(f'stages.{i}.' for i in range(num_built, NUM_STAGES))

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
        """Compute the feature maps of a batch of images.

        Args:
            x: Normalised images of any size, as (batch, in_channels, height, width).

        Returns:
            One NCHW feature map for each of ``out_indices``, in that order.
        """
        # Attention and LayerNorm need channels last, and convolutions are faster in that format.
        x = self.stem(x.contiguous(memory_format=torch.channels_last))
        maps = []
        for stage in self.stages:
            x = stage(x)
            maps.append(x)
        return tuple(self._output(maps[i]) for i in self.out_indices)

    def train(self: B, mode: bool = True) -> B:
        """Set training or evaluation mode.

        Frozen stages always stay in evaluation mode. With ``norm_eval``, every BatchNorm does too.

        Args:
            mode: True for training mode, False for evaluation mode.

        Returns:
            The backbone itself.

        Raises:
            InputError: If training mode is asked for after :meth:`switch_to_deploy`.
        """
        if mode and self.deployed:
            raise InputError(
                f'This {type(self).__name__} has been switched to deploy. Build a new one to train.'
            )
        super().train(mode)
        for part in self._frozen_parts():
            part.eval()
        if self.norm_eval:
            for module in self.modules():
                if isinstance(module, BatchNorm):  # This includes SyncBN.
                    module.eval()
        return self

    def init_weights(self) -> None:
        """Initialise the weights as ``init_cfg`` says. Only the first call has an effect.

        Without an ``init_cfg``, the layers keep the random weights that they were built with.
        Checkpoints are loaded after any other initialisers have run.

        Raises:
            InputError: If a checkpoint does not fit the backbone.
        """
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
        """Return initial focus-group weights, if the checkpoint being loaded has no focus groups.

        The checkpoint loader calls this method, and adds the result to ``state``.

        Args:
            state: The checkpoint's state dict.
            prefix: The prefix of this backbone's keys in ``state``.
            source: The checkpoint's name, for the log.

        Returns:
            State-dict entries that make the groups equal ``plain_windows``, or an empty dict.
        """
        if added := window_weights(self, state, prefix, self.plain_windows):
            print_log(
                f'{source} has no focus groups, so they start as {self.plain_windows}-windows.',
                'current',
            )
        return added

    def get_layer_depth(self, param_name: str, prefix: str = '') -> tuple[int, int]:
        """Return a parameter's depth, for mmpretrain's layer-wise learning-rate decay.

        The stem has depth 0, and each block is one deeper than the block before it. A stage's other
        layers share the depth of the block next to them. Parameters outside the backbone have the
        greatest depth.

        Args:
            param_name: The parameter's name in the whole model.
            prefix: The backbone's prefix in that name, such as ``'backbone.'``.

        Returns:
            The parameter's depth, and the number of depths.
        """
        depths = [len(cast(nn.ModuleList, stage.blocks)) for stage in self.stages]
        count = sum(depths) + 2
        if param_name.startswith(f'{prefix}stem.'):
            return 0, count
        if not param_name.startswith(f'{prefix}stages.'):
            return count - 1, count
        _, stage, part, index, *_ = param_name.removeprefix(prefix).split('.')
        if part == 'blocks':
            block = int(index)
        elif part == 'fuse':
            block = depths[int(stage)] - 1
        else:
            block = 0
        return 1 + sum(depths[: int(stage)]) + block, count

    def switch_to_deploy(self) -> None:
        """Make the backbone faster for inference, in place. Load the weights first.

        This folds every BatchNorm into a neighbouring layer and caches the focus groups. The
        outputs stay the same, apart from rounding. Afterwards the backbone cannot be trained, and
        its state dict no longer fits a newly built backbone.
        """
        self.eval()
        for module in list(self.modules()):
            if isinstance(module, ConvModule):
                fold_conv_module(module)
            elif isinstance(module, Block):
                module.fold_norms()
            elif isinstance(module, FocusGroups):
                module.enable_cache()
        self.to(memory_format=torch.channels_last)
        self.deployed = True

    def _output(self, x: Tensor) -> Tensor:
        """Convert a stage's feature map to the memory format in which it is returned."""
        return x.contiguous(memory_format=self.output_format)

    def _freeze(self) -> None:
        """Apply ``frozen_stages`` and ``norm_eval``. A subclass calls this last in ``__init__``."""
        for part in self._frozen_parts():
            part.requires_grad_(False)
        self.train()

    def _frozen_parts(self) -> list[nn.Module]:
        """Return the modules that ``frozen_stages`` freezes: the stem and the first stages."""
        return [self.stem, *self.stages][: self.frozen_stages + 1]
