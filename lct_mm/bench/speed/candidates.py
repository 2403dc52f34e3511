"""The models that can be measured: ours, their peers, and any config."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine import Config

from ...common.backbone_names import BACKBONES, MMPRETRAIN_PEERS, TIMM_PEERS
from ...common.errors import InputError
from ...configuration.reading import read_config
from ...configuration.stated_settings import OUR_SETTINGS
from ...inference.loading import TrainedModel, open_model
from ...inference.pipeline import ImagePipeline
from ...tasks import CLASSIFICATION
from ...upstream import installed


@dataclass(frozen=True)
class Candidate:
    """A model to be measured, with its name in the results."""

    name: str
    model: TrainedModel
    #: The height and width at which it was published, or None to take them from its pipeline.
    size: tuple[int, int] | None = None

    def own_size(self, built: Any) -> tuple[int, int]:
        """Return the model's default input (height, width). ``built`` is the built model."""
        return self.size or ImagePipeline(self.model.cfg).input_size(built)


def resolve_candidate(
    name: str,
    cfg_options: Mapping[str, Any] | None = None,
    checkpoint: str | None = None,
    data_root: str | Path | None = None,
) -> Candidate:
    """Return the ``Candidate`` that a name on the command line stands for.

    Args:
        name: A backbone's name, which stands for its published ImageNet classifier. Anything else
            is opened as a config, a work directory or a checkpoint.
        cfg_options: Overrides of the model's config.
        checkpoint: The weights to load. A config without any gets random weights.
        data_root: The dataset's folder, for timing steps on real batches.
    """
    source: str | Config = f'{name}_imagenet' if name in BACKBONES else name
    side = None
    if name in MMPRETRAIN_PEERS:
        path, side = MMPRETRAIN_PEERS[name]
        source = read_config(f'mmpretrain::{path}.py')
        source.merge_from_dict({key: value for key, (value, _) in OUR_SETTINGS.items()})
    elif name in TIMM_PEERS:
        if not installed('timm'):
            raise InputError(f'{name} comes from timm. Run `pip install timm`.')
        arguments, side = TIMM_PEERS[name]
        source = read_config(CLASSIFICATION.paper_config)
        preprocessor = source.model.data_preprocessor
        source.model = dict(type='TimmClassifier', data_preprocessor=preprocessor, model_name=name)
        source.model.update(arguments)
    model_sources = [source, checkpoint] if checkpoint else [source]
    model = open_model(
        model_sources, cfg_options=cfg_options, data_root=data_root, allow_untrained=True
    )
    return Candidate(Path(name).stem, model, (side, side) if side else None)
