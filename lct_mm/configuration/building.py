"""Builds a config's model."""

from collections.abc import Mapping, Sequence

from mmengine import Config, ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, init_default_scope
from torch import nn

from ..common.config_tree import sources
from ..common.console import silence
from ..common.errors import InputError, library_errors
from ..datasets.image_reader import ImageReader
from ..models.backbone import Backbone
from ..tasks import TASKS, get_task

HEADS = (*(task.head for task in TASKS.values()), 'auxiliary_head')


def build_model(cfg: Mapping) -> nn.Module:
    """Build a config's model, and check that what follows the backbone expects its channels."""
    with library_errors("The config's model cannot be built", 'Correct it there.'):
        model = MODELS.build(cfg)
    if not isinstance(getattr(model, 'backbone', None), Backbone):
        return model
    given = model.backbone.out_channels
    for name in ('neck',) if cfg.get('neck') else HEADS:
        part = cfg.get(name)
        if not isinstance(part, Mapping) or 'in_channels' not in part:
            continue
        expected = part['in_channels']
        wanted = list(expected) if isinstance(expected, Sequence) else [expected]
        index = part.get('in_index')  # by which mmseg's heads pick a map
        offered = given[index:][:1] if isinstance(index, int) else given
        if not set(wanted) <= set(offered):
            raise InputError(
                f'The backbone gives {given} channels, and model.{name}.in_channels is {expected}. '
                'Make them match (in_index picks the map), or start from the config of that size.'
            )
    return model


def build_inference_model(cfg: Config) -> nn.Module:
    """A config's model, as a Runner in one process would build it, ready for inference."""
    get_task(cfg)
    with silence():  # about a change of scope
        init_default_scope(cfg.default_scope)
    outside = {key: cfg[key] for key in ('data_preprocessor',) if key in cfg}
    return revert_sync_batchnorm(build_model(ConfigDict({**outside, **cfg.model}))).eval()


def build_image_reader(cfg: Config) -> ImageReader:
    """Return how a config reads the images of its test set."""
    loader = cfg.get('test_dataloader') or cfg.get('val_dataloader') or dict(dataset={})
    return ImageReader.from_pipeline(next(sources(loader['dataset'])).get('pipeline', []))
