"""The models that can be measured: ours, their peers, and any config."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine import Config

from ..adapt.stages import BACKBONES
from ..engine.config import load_config, read_config
from ..engine.fit import model_of
from ..engine.images import ImagePipeline
from ..engine.tasks import TASKS
from ..errors import InputError
from ..models.weights import load_model, read_checkpoint
from ..upstream import installed

MMPRETRAIN_PEERS = {
    'mobilevit_xxs': ('mobilevit/mobilevit-xxsmall_8xb128_in1k', 256),
    'mobilevit_xs': ('mobilevit/mobilevit-xsmall_8xb128_in1k', 256),
    'mobilevit_s': ('mobilevit/mobilevit-small_8xb128_in1k', 256),
    'mobilenet_v2': ('mobilenet_v2/mobilenet-v2_8xb32_in1k', 224),
    'edgenext_xxs': ('edgenext/edgenext-xxsmall_8xb256_in1k', 256),
    'edgenext_xs': ('edgenext/edgenext-xsmall_8xb256_in1k', 256),
    'edgenext_s': ('edgenext/edgenext-small_8xb256_in1k', 256),
}
TIMM_PEERS: dict[str, tuple[dict[str, Any], int]] = {
    **{name: ({}, 224) for name in ('pvt_v2_b0', 'pvt_v2_b1', 'coat_lite_tiny', 'coat_lite_mini')},
    'convit_tiny': ({}, 224),
    'convit_tiny_plus': (dict(model_name='convit_tiny', embed_dim=64), 224),  # for each head
    **{name: ({}, 256) for name in ('fastvit_t8', 'fastvit_t12')},
    **{name: ({}, 224) for name in ('repvit_m0_9', 'repvit_m1_1')},
}
NAMES = (*BACKBONES, *MMPRETRAIN_PEERS, *TIMM_PEERS)


@dataclass(frozen=True)
class Subject:
    name: str
    cfg: Config
    #: The height and width at which it was published, if its pipeline does not tell.
    size: tuple[int, int] | None = None
    checkpoint: str | None = None

    def build(self) -> Any:
        model = model_of(self.cfg)
        if self.checkpoint:
            load_model(model, read_checkpoint(self.checkpoint), self.checkpoint)
        return model

    def own_size(self, model: Any) -> tuple[int, int]:
        return self.size or ImagePipeline(self.cfg).input_size(model)


def subject_for(
    name: str, options: Mapping[str, Any] | None = None, checkpoint: str | None = None
) -> Subject:
    """A backbone's name stands for its published ImageNet classifier. Anything else is a config."""
    source: str | Config = f'{name}_imagenet' if name in BACKBONES else name
    side = None
    if name in MMPRETRAIN_PEERS:
        path, side = MMPRETRAIN_PEERS[name]
        source = f'mmpretrain::{path}.py'
    elif name in TIMM_PEERS:
        if not installed('timm'):
            raise InputError(f'{name} comes from timm. Run `pip install timm`.')
        arguments, side = TIMM_PEERS[name]
        source = read_config(TASKS['mmpretrain'].recipe)
        preprocessor = source.model.data_preprocessor
        source.model = dict(type='TimmClassifier', data_preprocessor=preprocessor, model_name=name)
        source.model.update(arguments)
    size = (side, side) if side else None
    return Subject(Path(name).stem, load_config(source, options), size, checkpoint)
