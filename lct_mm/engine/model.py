"""Builds a config's model, and checks that it suits its parts and its data."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.registry import MODELS
from torch import nn

from ..errors import InputError, a_few, blame
from ..models import LcT


def build_model(cfg: Mapping) -> nn.Module:
    with blame("The config's model cannot be built", 'Correct it there.'):
        model = MODELS.build(cfg)
    backbone, neck = getattr(model, 'backbone', None), cfg.get('neck')
    expected = neck.get('in_channels') if isinstance(neck, Mapping) else None
    if isinstance(backbone, LcT) and isinstance(expected, Sequence):
        given = backbone.out_channels
        if tuple(expected) != given:
            raise InputError(
                f'The backbone gives {given} channels, and model.neck.in_channels is {expected}. '
                "Set that and the head's to match, or start from the config of that size."
            )
    return model


def check_class_count(model: nn.Module, dataset: Any) -> None:
    classes = _classes(dataset)
    outputs = getattr(getattr(model, 'bbox_head', None), 'num_classes', None)
    if classes and outputs and outputs != len(classes):
        raise InputError(
            f'The dataset has {len(classes)} classes and the head {outputs}. '
            f'Set model.bbox_head.num_classes={len(classes)}.'
        )


def check_class_names(checkpoint: Mapping, dataset: Any) -> None:
    learned = (checkpoint.get('meta', {}).get('dataset_meta') or {}).get('classes')
    if learned and (wanted := _classes(dataset)) and list(learned) != wanted:
        raise InputError(
            f"The checkpoint's classes ({a_few(learned)}) are not the dataset's "
            f'({a_few(wanted)}). Use the config that it was trained with.'
        )


def _classes(dataset: Any) -> list[str]:
    return list(getattr(dataset, 'metainfo', {}).get('classes') or ())
