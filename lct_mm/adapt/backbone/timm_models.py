"""Chooses which feature maps of a timm model to use."""

from collections.abc import Sequence
from typing import Any

from ...common.errors import InputError
from ...upstream.timm_registry import create_pyramid


def timm_config(name: str, strides: Sequence[int]) -> dict[str, Any]:
    """Return the config of a timm backbone that outputs its last feature map at each stride."""
    pyramid: Any = create_pyramid(name)
    index_of_stride = {
        feature['reduction']: index for index, feature in enumerate(pyramid.feature_info.info)
    }
    repeats_a_stride = len(set(strides)) < len(strides)
    lacks_a_stride = any(stride not in index_of_stride for stride in strides)
    is_pyramid = len(index_of_stride) >= 3
    if repeats_a_stride or lacks_a_stride or not is_pyramid:
        raise InputError(
            f"timm's {name} has maps of strides {list(index_of_stride)}, and this config needs a "
            f'pyramid with {list(strides)}. Choose another.'
        )
    indices = tuple(index_of_stride[stride] for stride in strides)
    return dict(type='LcTTimmBackbone', model_name=name, out_indices=indices)
