"""Any of timm's pyramids as a backbone, to compare ours with."""

import math
from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from mmengine.model import BaseModule
from torch import Tensor

from ..errors import InputError, library_errors
from ..upstream import installed


def create_pyramid(model_name: str, **options: Any) -> Any:
    """timm's model of this name, untrained, as an extractor of feature maps."""
    if not installed('timm'):
        raise InputError(f'{model_name} comes from timm. Run `pip install timm`.')
    import timm

    # timm would also take the address of a model on a hub.
    if ':' in model_name or not timm.is_model(model_name):
        raise InputError(f'timm has no model {model_name}. `timm.list_models()` gives their names.')
    with library_errors(f"timm's {model_name} gives no pyramid of maps", 'Choose another.'):
        return timm.create_model(model_name, features_only=True, **options)


class LcTTimmBackbone(BaseModule):
    """Unlike mmpretrain's wrapper, it gives NCHW maps for every model, and never downloads.

    A model that is built for one size, as Swin is, sees each image at that size.
    """

    def __init__(
        self,
        model_name: str,
        out_indices: Sequence[int],
        in_channels: int = 3,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.model = create_pyramid(model_name, out_indices=out_indices, in_chans=in_channels)
        self.channels_last = getattr(self.model, 'output_fmt', None) == 'NHWC'
        about = self.model.pretrained_cfg
        self.only_size = tuple(about['input_size'][1:]) if about.get('fixed_input_size') else None
        self.strides = self.model.feature_info.reduction()

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        maps = self.model(_resized(x, self.only_size) if self.only_size else x)
        maps = [each.permute(0, 3, 1, 2) if self.channels_last else each for each in maps]
        if not self.only_size:
            return tuple(maps)
        sizes = (tuple(math.ceil(side / each) for side in x.shape[2:]) for each in self.strides)
        return tuple(map(_resized, maps, sizes))


def _resized(x: Tensor, size: tuple[int, ...]) -> Tensor:
    return x if x.shape[2:] == size else F.interpolate(x, size, mode='bilinear')
