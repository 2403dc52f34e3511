"""Wraps any timm model that gives a feature pyramid, so that it can be compared with LcT."""

import math
from collections.abc import Sequence

import torch.nn.functional as F
from mmengine.logging import print_log
from mmengine.model import BaseModule
from torch import Tensor

from ..checkpoints.io import read_checkpoint
from ..checkpoints.loading import load_backbone
from ..upstream.batch_norm import BatchNorm
from ..upstream.timm_registry import create_pyramid


class LcTTimmBackbone(BaseModule):
    """A timm model as a backbone. Unlike mmpretrain's wrapper, it always returns NCHW maps.

    Some models, such as Swin, take only one input size. Their images are resized to that size, and
    their feature maps are resized back to ceil(image size / stride).

    Args:
        model_name: The model's name in timm, with or without the tag of its weights.
        out_indices: The feature maps to return, as timm numbers them.
        in_channels: The channels of the input.
        norm_eval: Whether to keep BatchNorm's running statistics fixed while training.
        init_cfg: None for random weights, or ``dict(type='Pretrained', checkpoint=...)`` with a
            file, or with ``'timm:NAME'`` for timm's own weights.

    Example:
        >>> backbone = dict(type='LcTTimmBackbone', model_name='resnet18', out_indices=(3, 4))
    """

    is_init: bool

    #: Loading ignores a checkpoint's extra keys under this prefix, because timm does not build the
    #: layers after the last map that is returned.
    unbuilt_prefixes = ('model.',)

    def __init__(
        self,
        model_name: str,
        out_indices: Sequence[int],
        in_channels: int = 3,
        norm_eval: bool = False,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.in_channels = in_channels
        self.norm_eval = norm_eval
        self.model = create_pyramid(model_name, out_indices=out_indices, in_chans=in_channels)
        self.channels_last = getattr(self.model, 'output_fmt', None) == 'NHWC'
        timm_cfg = self.model.pretrained_cfg
        self.fixed_size = (
            tuple(timm_cfg['input_size'][1:]) if timm_cfg.get('fixed_input_size') else None
        )
        self.strides = self.model.feature_info.reduction()

    def init_weights(self) -> None:
        """Load the checkpoint that ``init_cfg`` names. Otherwise timm's initialisation stays."""
        if (source := (self.init_cfg or {}).get('checkpoint')) and not self.is_init:
            count = load_backbone(self, read_checkpoint(source), source)
            print_log(f'Loaded the whole backbone ({count} tensors) from {source}.', 'current')
        self.is_init = True

    def train(self, mode: bool = True) -> 'LcTTimmBackbone':
        """Set training or evaluation mode. With ``norm_eval``, BatchNorm stays in evaluation."""
        super().train(mode)
        for module in self.modules():
            if self.norm_eval and isinstance(module, BatchNorm):
                module.eval()
        return self

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        """Return one NCHW feature map for each of ``out_indices``, from a batch of images."""
        maps = self.model(_resized(x, self.fixed_size) if self.fixed_size else x)
        if self.channels_last:
            maps = [feature_map.permute(0, 3, 1, 2) for feature_map in maps]
        if not self.fixed_size:
            return tuple(maps)
        height, width = x.shape[2:]
        sizes = [(math.ceil(height / stride), math.ceil(width / stride)) for stride in self.strides]
        return tuple(map(_resized, maps, sizes))


def _resized(x: Tensor, size: tuple[int, ...]) -> Tensor:
    """Resize an NCHW tensor bilinearly to ``size``, unless it already has that size."""
    return x if x.shape[2:] == size else F.interpolate(x, size, mode='bilinear')
