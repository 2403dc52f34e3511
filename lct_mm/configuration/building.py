"""Builds a config's model and its image reader."""

from collections.abc import Mapping, Sequence

from mmengine import Config, ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, init_default_scope
from torch import nn

from ..common.config_tree import leaf_datasets
from ..common.console import silence
from ..common.errors import InputError, library_errors
from ..datasets.image_reader import ImageReader
from ..models.backbone import Backbone
from ..tasks import TASKS, get_task

#: The keys under which a model's config may have a head that reads the feature maps.
HEADS = (*(task.head for task in TASKS.values()), 'auxiliary_head')


def build_model(cfg: Mapping) -> nn.Module:
    """Build a model from ``cfg``, which is the ``model`` part of a config.

    If the backbone is one of ours, raise an error unless it outputs the ``in_channels`` of the
    neck, or of the heads if there is no neck.
    """
    with library_errors("The config's model cannot be built", 'Correct it there.'):
        model = MODELS.build(cfg)
    if not isinstance(getattr(model, 'backbone', None), Backbone):
        return model
    given = model.backbone.out_channels
    next_parts = ('neck',) if cfg.get('neck') else HEADS
    for name in next_parts:
        part = cfg.get(name)
        if not isinstance(part, Mapping) or 'in_channels' not in part:
            continue
        expected = part['in_channels']
        wanted = list(expected) if isinstance(expected, Sequence) else [expected]
        # mmseg's heads pick a map by this index. With slices, an index that is too large gives
        # the error below instead of an IndexError.
        index = part.get('in_index')
        offered = given[index:][:1] if isinstance(index, int) else given
        if not set(wanted) <= set(offered):
            raise InputError(
                f'The backbone gives {given} channels, and model.{name}.in_channels is {expected}. '
                'Make them match (in_index picks the map), or start from the config of that size.'
            )
    return model


def build_inference_model(cfg: Config) -> nn.Module:
    """Build a config's model in eval mode, with plain BatchNorm in place of SyncBN.

    No weights are loaded. The config's library becomes mmengine's default scope.
    """
    get_task(cfg)  # This raises a clear error for an unknown default_scope.
    with silence():  # mmengine warns when the default scope changes.
        init_default_scope(cfg.default_scope)
    # As in a Runner, a top-level data preprocessor is used if the model has none of its own.
    top_level = {'data_preprocessor': cfg.data_preprocessor} if 'data_preprocessor' in cfg else {}
    model = build_model(ConfigDict({**top_level, **cfg.model}))
    return revert_sync_batchnorm(model).eval()


def build_image_reader(cfg: Config) -> ImageReader:
    """Return a reader that decodes images as the config's test (or else validation) set does."""
    loader = cfg.get('test_dataloader') or cfg.get('val_dataloader') or dict(dataset={})
    return ImageReader.from_pipeline(next(leaf_datasets(loader['dataset'])).get('pipeline', []))
