"""LcT and FocusLcT with timm's interfaces, as ``timm.create_model`` returns them."""

from collections.abc import Sequence
from typing import Any

from timm.layers import SelectAdaptivePool2d
from timm.models import FeatureInfo, resolve_pretrained_cfg
from torch import Tensor, nn

from ..checkpoints.io import read_checkpoint
from ..checkpoints.loading import load_for_fine_tuning
from ..common.backbone_names import BACKBONES, DEFAULT_WEIGHTS
from .focus_lct import FocusLcT
from .lct import LcT
from .neck import LcTPoolingNeck


class TimmClassifier(nn.Module):
    """The paper's classifier with timm's methods. Its state-dict keys match the shipped weights."""

    def __init__(
        self, backbone: LcT, width: int, num_classes: int, global_pool: str, drop_rate: float
    ) -> None:
        super().__init__()
        self.num_features = self.head_hidden_size = width
        self.backbone = backbone
        self.neck = LcTPoolingNeck(backbone.out_channels[-1], width)
        self.drop = nn.Dropout(drop_rate)
        self.head = nn.ModuleDict()
        self.reset_classifier(num_classes, global_pool)

    def get_classifier(self) -> nn.Module:
        return self.head['fc']

    def reset_classifier(self, num_classes: int, global_pool: str | None = None) -> None:
        """Replace the linear layer with a new one, or with an identity if ``num_classes`` is 0.

        ``global_pool``, such as ``'avg'``, also replaces the pooling. None keeps the pooling.
        """
        if global_pool is not None:
            self.global_pool = SelectAdaptivePool2d(1, global_pool, flatten=bool(global_pool))
        self.num_classes = num_classes
        features = self.num_features * self.global_pool.feat_mult()
        self.head['fc'] = nn.Linear(features, num_classes) if num_classes else nn.Identity()

    def forward_features(self, x: Tensor) -> Tensor:
        """Return the last feature map after the neck's 1×1 convolution, before pooling."""
        return self.neck.widen(self.backbone(x)[-1])

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        """Pool a feature map and return the logits, or with ``pre_logits`` the pooled vector."""
        x = self.drop(self.global_pool(x))
        return x if pre_logits else self.head['fc'](x)

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(x))


class TimmFeatures(nn.Module):
    """A backbone as timm's ``features_only`` model: it returns a list of NCHW feature maps."""

    def __init__(self, backbone: LcT) -> None:
        super().__init__()
        self.backbone = backbone
        stages = [
            dict(num_chs=backbone.arch.channels[index], reduction=stride, module=f'stages.{index}')
            for index, stride in enumerate(backbone.strides)
        ]
        self.feature_info = FeatureInfo(stages, backbone.out_indices)

    def forward(self, x: Tensor) -> list[Tensor]:
        return list(self.backbone(x))


def create_model(
    name: str,
    pretrained: bool,
    *,
    num_classes: int = 1000,
    in_chans: int = 3,
    features_only: bool = False,
    out_indices: Sequence[int] = (0, 1, 2, 3),
    global_pool: str = 'avg',
    drop_rate: float = 0.0,
    pretrained_cfg: Any = None,
    pretrained_cfg_overlay: dict[str, Any] | None = None,
    cache_dir: Any = None,
    **arguments: Any,
) -> nn.Module:
    """Build the classifier, or with ``features_only`` the feature extractor, that timm asks for.

    ``name`` is a backbone's name such as ``'lct_tiny'``. The named arguments are those of
    ``timm.create_model``, and ``cache_dir`` is unused. Any other ``arguments`` go to the backbone.
    """
    kind, arch = BACKBONES[name]
    backbone = (LcT if kind == 'LcT' else FocusLcT)(
        arch, in_channels=in_chans, out_indices=out_indices if features_only else (3,), **arguments
    )
    shipped = read_checkpoint(DEFAULT_WEIGHTS[name])['state_dict']
    model: Any = TimmFeatures(backbone)
    if not features_only:
        width = shipped['head.fc.weight'].shape[1]
        model = TimmClassifier(backbone, width, num_classes, global_pool, drop_rate)
    description = resolve_pretrained_cfg(name, pretrained_cfg, pretrained_cfg_overlay)
    model.pretrained_cfg = model.default_cfg = description.to_dict()
    if pretrained:
        # The caller normalises the images, so the checkpoint's record of that is left out.
        source = str(description.file)
        load_for_fine_tuning(model, dict(state_dict=read_checkpoint(source)['state_dict']), source)
    return model
