"""Checks that a model, its data and its checkpoint fit one another."""

from collections.abc import Mapping
from typing import Any

from torch import nn
from torch.utils.data import DataLoader

from ..checkpoints.metadata import dataset_meta
from ..common.errors import InputError, abbreviate
from ..configuration.building import HEADS
from ..configuration.dummy_data import input_channels
from ..datasets.checks import check_channels
from ..datasets.masks import check_masks
from ..upstream.batch_norm import BatchNorm


def dataset_classes(dataset: Any) -> list[str]:
    """Return a dataset's class names, or an empty list if it states none."""
    return list(getattr(dataset, 'metainfo', {}).get('classes') or ())


def check_labels(model: nn.Module, dataset: Any) -> None:
    """Raise an ``InputError`` if a dataset does not fit a model.

    The images must have the model's input channels, each head must predict as many classes as the
    dataset has, and a segmenter's masks must hold only those classes and the ignore index.
    """
    check_channels(dataset, input_channels(model))
    count = len(dataset_classes(dataset))
    head_counts = _class_counts(model)
    wrong_heads = [name for name, outputs in head_counts.items() if outputs != count]
    if count and wrong_heads:
        remedy = ' '.join(f'model.{name}.num_classes={count}' for name in wrong_heads)
        raise InputError(
            f'The dataset has {count} classes and the head {head_counts[wrong_heads[0]]}. '
            f'Pass --cfg-options {remedy}, or set that in the config.'
        )
    if 'decode_head' in head_counts:
        head: Any = model.decode_head
        check_masks(dataset, head.num_classes, head.ignore_index)


def check_class_names(checkpoint: Mapping, dataset: Any) -> None:
    """Raise an ``InputError`` if a checkpoint and a dataset both name classes, and these differ."""
    learned = dataset_meta(checkpoint).get('classes')
    if learned and (wanted := dataset_classes(dataset)) and list(learned) != wanted:
        raise InputError(
            f"The checkpoint's classes ({abbreviate(learned)}) are not the dataset's "
            f'({abbreviate(wanted)}). Use the config that it was trained with.'
        )


def check_batch_norm(model: nn.Module, loader: DataLoader, pass_size: int) -> None:
    """Raise if a plain BatchNorm in DeepLabV3's head could get a training batch of one image.

    That head pools each image to one pixel, and BatchNorm cannot train on a single value. SyncBN
    is not checked. ``pass_size`` is the number of images in one forward pass.
    """
    pool = getattr(getattr(model, 'decode_head', None), 'image_pool', nn.Identity())
    if not any(
        isinstance(module, BatchNorm) and not isinstance(module, nn.SyncBatchNorm)
        for module in pool.modules()
    ):
        return
    batches: Any = loader.batch_sampler
    # Only an infinite sampler has `indices`, and it never yields a short batch.
    always_full = hasattr(batches.sampler, 'indices') or batches.drop_last
    if pass_size == 1 or (not always_full and len(batches.sampler) % batches.batch_size == 1):
        raise InputError(
            "DeepLabV3's BatchNorm cannot train on a batch of one image. Set "
            'train_dataloader.batch_size to 2 or more, and train_dataloader.drop_last=True.'
        )


def limit_top_k(evaluator: Any, model: nn.Module) -> None:
    """Remove from the metrics each top-k accuracy whose k exceeds the classifier's class count."""
    classes = _class_counts(model).get('head')
    for metric in evaluator.metrics:
        if classes and isinstance(getattr(metric, 'topk', None), tuple):
            metric.topk = tuple(k for k in metric.topk if k <= classes) or (1,)


def _class_counts(model: nn.Module) -> dict[str, int]:
    """Return the ``num_classes`` of each of a model's heads that has one, by attribute name."""
    counts = {name: getattr(getattr(model, name, None), 'num_classes', None) for name in HEADS}
    return {name: count for name, count in counts.items() if isinstance(count, int)}
