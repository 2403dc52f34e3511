"""Chooses the maps of one of timm's models."""

from collections.abc import Sequence
from typing import Any

from ...common.errors import InputError
from ...upstream.timm_registry import create_pyramid


def timm_config(name: str, strides: Sequence[int]) -> dict[str, Any]:
    """The config of a backbone that gives, for each stride, the model's last map of that stride."""
    pyramid: Any = create_pyramid(name)
    places = {each['reduction']: place for place, each in enumerate(pyramid.feature_info.info)}
    if len(set(strides)) < len(strides) or not places.keys() >= set(strides) or len(places) < 3:
        raise InputError(
            f"timm's {name} has maps of strides {list(places)}, and this config needs a pyramid "
            f'with {list(strides)}. Choose another.'
        )
    indices = tuple(places[stride] for stride in strides)
    return dict(type='LcTTimmBackbone', model_name=name, out_indices=indices)
