"""The part of the paper's classifier between the backbone and the linear layer."""

from collections.abc import Sequence

from mmcv.cnn import ConvModule
from mmengine.model import BaseModule
from torch import Tensor

from . import arguments
from .layers.norms import for_maps


class LcTPoolingNeck(BaseModule):
    """A classifier's neck: a 1×1 convolution, norm and activation, then global average pooling.

    Args:
        in_channels: The channels of the backbone's last feature map.
        out_channels: The length of each image's feature vector.
        norm_cfg: The norm after the convolution. The default is ``dict(type='BN')``.
        act_cfg: The activation. The default is ``dict(type='SiLU')``.
        init_cfg: The weight initialisation, as for any mmengine module.

    Example:
        >>> neck = dict(type='LcTPoolingNeck', in_channels=144, out_channels=432)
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
        """Pool the last map to (batch, out_channels), in a tuple as mmpretrain's heads expect."""
        return (self.widen(maps[-1]).mean(dim=(2, 3)),)
