"""Checks that a model's parts, its data and its checkpoint fit one another."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine import Config, ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, init_default_scope
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.data import DataLoader

from ..datasets.masks import check_masks
from ..errors import InputError, a_few, blame
from ..models.backbone import Backbone
from .console import silence
from .tasks import TASKS, task_of

HEADS = (*(task.head for task in TASKS.values()), 'auxiliary_head')


def build_model(cfg: Mapping) -> nn.Module:
    """Build a config's model, and check that what follows the backbone expects its channels."""
    with blame("The config's model cannot be built", 'Correct it there.'):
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


def model_of(cfg: Config) -> nn.Module:
    """A config's model, as a Runner in one process would build it, ready for inference."""
    task_of(cfg)
    with silence():  # about a change of scope
        init_default_scope(cfg.default_scope)
    outside = {key: cfg[key] for key in ('data_preprocessor',) if key in cfg}
    return revert_sync_batchnorm(build_model(ConfigDict({**outside, **cfg.model}))).eval()


def classes_of(dataset: Any) -> list[str]:
    return list(getattr(dataset, 'metainfo', {}).get('classes') or ())


def check_labels(model: nn.Module, dataset: Any) -> None:
    """Check that the heads predict the dataset's classes, and that its masks hold no others."""
    count = len(classes_of(dataset))
    heads = _class_counts(model)
    if count and (wrong := [name for name, outputs in heads.items() if outputs != count]):
        remedy = ' '.join(f'model.{name}.num_classes={count}' for name in wrong)
        raise InputError(
            f'The dataset has {count} classes and the head {heads[wrong[0]]}. '
            f'Pass --cfg-options {remedy}, or set that in the config.'
        )
    if 'decode_head' in heads:
        head: Any = model.decode_head
        check_masks(dataset, head.num_classes, head.ignore_index)


def check_class_names(checkpoint: Mapping, dataset: Any) -> None:
    learned = (checkpoint.get('meta', {}).get('dataset_meta') or {}).get('classes')
    if learned and (wanted := classes_of(dataset)) and list(learned) != wanted:
        raise InputError(
            f"The checkpoint's classes ({a_few(learned)}) are not the dataset's "
            f'({a_few(wanted)}). Use the config that it was trained with.'
        )


def check_batch_norm(model: nn.Module, loader: DataLoader, pass_size: int) -> None:
    """DeepLabV3 pools an image to one pixel, and BatchNorm cannot train on a single value."""
    pool = getattr(getattr(model, 'decode_head', None), 'image_pool', nn.Identity())
    if not any(
        isinstance(module, _BatchNorm) and not isinstance(module, nn.SyncBatchNorm)
        for module in pool.modules()
    ):
        return
    batches: Any = loader.batch_sampler
    endless = hasattr(batches.sampler, 'indices') or batches.drop_last
    if pass_size == 1 or (not endless and len(batches.sampler) % batches.batch_size == 1):
        raise InputError(
            "DeepLabV3's BatchNorm cannot train on a batch of one image. Set "
            'train_dataloader.batch_size to 2 or more, and train_dataloader.drop_last=True.'
        )


def limit_top_k(evaluator: Any, model: nn.Module) -> None:
    """Drop top-5 accuracy where there are fewer classes than that."""
    classes = _class_counts(model).get('head')
    for metric in evaluator.metrics:
        if classes and isinstance(getattr(metric, 'topk', None), tuple):
            metric.topk = tuple(k for k in metric.topk if k <= classes) or (1,)


def _class_counts(model: nn.Module) -> dict[str, int]:
    counts = {name: getattr(getattr(model, name, None), 'num_classes', None) for name in HEADS}
    return {name: count for name, count in counts.items() if isinstance(count, int)}
