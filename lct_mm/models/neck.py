"""The part of the paper's classifier between the backbone and the linear layer."""

from collections.abc import Sequence

from mmcv.cnn import ConvModule
from mmengine.model import BaseModule
from torch import Tensor

from . import arguments
from .layers.norms import for_maps


class LcTPoolingNeck(BaseModule):
    """Widens the last map with a 1×1 convolution, then averages it over its pixels.

    Args:
        in_channels: The channels of the backbone's last map.
        out_channels: The length of the vector returned, in a tuple as mmpretrain's heads expect.
        norm_cfg: BN by default.
        act_cfg: SiLU by default.
        init_cfg: As in mmengine.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        norm_cfg: dict | None = None,
        act_cfg: dict | None = None,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.widen = ConvModule(
            arguments.positive('in_channels', in_channels),
            arguments.positive('out_channels', out_channels),
            kernel_size=1,
            norm_cfg=for_maps(arguments.layer_cfg('norm_cfg', norm_cfg, default='BN')),
            act_cfg=arguments.layer_cfg('act_cfg', act_cfg, default='SiLU'),
        )

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor]:
        return (self.widen(maps[-1]).mean(dim=(2, 3)),)
