"""Any of timm's pyramids as a backbone, to compare ours with."""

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
    """One of timm's models as a backbone. Unlike mmpretrain's wrapper, it always gives NCHW maps.

    A model that is built for one size, as Swin is, sees each image at that size.

    Args:
        model_name: timm's name, with or without the tag of its weights.
        out_indices: The maps to return, as timm numbers them.
        in_channels: The channels of the input.
        norm_eval: Keep BatchNorm's statistics fixed while training.
        init_cfg: None for random weights, or ``dict(type='Pretrained', checkpoint=...)`` with a
            file, or with ``'timm:NAME'`` for timm's own weights.
    """

    is_init: bool

    #: timm does not build the layers after the last map that is returned.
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
        self.in_channels, self.norm_eval = in_channels, norm_eval
        self.model = create_pyramid(model_name, out_indices=out_indices, in_chans=in_channels)
        self.channels_last = getattr(self.model, 'output_fmt', None) == 'NHWC'
        about = self.model.pretrained_cfg
        self.only_size = tuple(about['input_size'][1:]) if about.get('fixed_input_size') else None
        self.strides = self.model.feature_info.reduction()

    def init_weights(self) -> None:
        """Load the checkpoint that ``init_cfg`` names. Otherwise timm's initialisation stays."""
        if (source := (self.init_cfg or {}).get('checkpoint')) and not self.is_init:
            count = load_backbone(self, read_checkpoint(source), source)
            print_log(f'Loaded the whole backbone ({count} tensors) from {source}.', 'current')
        self.is_init = True

    def train(self, mode: bool = True) -> 'LcTTimmBackbone':
        super().train(mode)
        for module in self.modules():
            if self.norm_eval and isinstance(module, BatchNorm):
                module.eval()
        return self

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        maps = self.model(_resized(x, self.only_size) if self.only_size else x)
        maps = [each.permute(0, 3, 1, 2) if self.channels_last else each for each in maps]
        if not self.only_size:
            return tuple(maps)
        sizes = (tuple(math.ceil(side / each) for side in x.shape[2:]) for each in self.strides)
        return tuple(map(_resized, maps, sizes))


def _resized(x: Tensor, size: tuple[int, ...]) -> Tensor:
    return x if x.shape[2:] == size else F.interpolate(x, size, mode='bilinear')
