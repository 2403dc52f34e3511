"""Measures the output shapes of backbones and necks, on PyTorch's meta device where possible."""

import copy
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from mmengine.registry import MODELS
from mmengine.utils import apply_to
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from ...common.config_tree import walk
from ...configuration.dummy_data import input_channels

#: A neck is measured on the feature maps of an image with this side.
NECK_IMAGE_SIDE = 512
#: The image sides that are tried on a backbone. Some take only one size, and do not say which.
BACKBONE_IMAGE_SIDES = (256, 224, 32)

#: These settings change no output shape, and would need downloads or compiled ops.
IGNORED_SETTINGS = ('init_cfg', 'pretrained', 'dcn', 'plugins')


@dataclass(frozen=True)
class FeatureMap:
    """The shape of one output of a backbone or neck."""

    channels: int
    #: The stride relative to the image, or None for a vector that is already pooled.
    stride: int | None


def build_on_meta_device(cfg: Mapping) -> nn.Module:
    """Build a module from its config, in eval mode, with parameters that have no values."""

    def to_meta(_module: nn.Module, _name: str, parameter: nn.Parameter) -> Any:
        return nn.Parameter(parameter.to('meta'), parameter.requires_grad)

    with register_module_parameter_registration_hook(to_meta):
        part = MODELS.build(cfg)
    part.eval()  # This cannot be chained, because some backbones' `train` returns None.
    return part


def without_weights(cfg: Mapping) -> Any:
    """Return a copy of a config without its pretrained weights, initialisers, DCN and plugins."""
    cfg = copy.deepcopy(cfg)
    for node in walk(cfg):
        for key in IGNORED_SETTINGS:
            node.pop(key, None)
    return cfg


def image_channels(cfg: Mapping, backbone: nn.Module) -> int:
    """Return the number of image channels that a backbone takes, from its config if stated."""
    return cfg.get('in_channels', input_channels(backbone))


def backbone_outputs(cfg: Mapping, backbone: nn.Module) -> list[FeatureMap] | None:
    """Return the shapes of a backbone's outputs, or None if it returns no sequence of maps."""
    own_size = cfg.get('img_size') or getattr(backbone, 'img_size', None)
    images = []
    for size in (own_size or BACKBONE_IMAGE_SIDES[0], *BACKBONE_IMAGE_SIDES):
        shape = (size, size) if isinstance(size, int) else size
        images.append(torch.zeros(2, image_channels(cfg, backbone), *shape))
    outputs, image = _run_on_first_accepted(cfg, backbone, images)
    return _to_feature_maps(outputs, image.shape[2])


def neck_outputs(cfg: Mapping, inputs: Sequence[FeatureMap]) -> list[FeatureMap] | None:
    """Return the shapes of a neck's outputs for these inputs, or None if they are not maps."""
    tensors = []
    for feature_map in inputs:
        if feature_map.stride:
            side = NECK_IMAGE_SIDE // feature_map.stride
            tensors.append(torch.zeros(1, feature_map.channels, side, side))
        else:
            tensors.append(torch.zeros(1, feature_map.channels))
    outputs, _ = _run_on_first_accepted(cfg, build_on_meta_device(cfg), [tuple(tensors)])
    if isinstance(outputs, Tensor):
        outputs = [outputs]
    return _to_feature_maps(outputs, NECK_IMAGE_SIDE)


@torch.no_grad()
def _run_on_first_accepted(
    cfg: Mapping, module: nn.Module, candidates: Sequence[Any]
) -> tuple[Any, Any]:
    """Run a module on the meta device, on the first candidate input that it accepts.

    If it accepts none, it is built from ``cfg`` with real weights, and run on the first candidate.

    Returns:
        The output, and the input that gave it.
    """
    module.to('meta')
    for candidate in candidates:
        with suppress(RuntimeError, AssertionError):
            meta_input = apply_to(candidate, torch.is_tensor, lambda tensor: tensor.to('meta'))
            return module(meta_input), candidate
    # A few modules read the values of tensors, which the meta device does not have.
    module = MODELS.build(cfg)
    module.eval()
    return module(candidates[0]), candidates[0]


def _to_feature_maps(outputs: Any, image_side: int) -> list[FeatureMap] | None:
    """Return each output's channels and stride, with the stride rounded to a power of two.

    Returns None unless ``outputs`` is a sequence of tensors of shape (N, C, H, W) or (N, C).
    """
    if not isinstance(outputs, Sequence):
        return None
    if not all(isinstance(output, Tensor) and output.dim() in (2, 4) for output in outputs):
        return None
    maps = []
    for output in outputs:
        stride = None
        if output.dim() == 4:
            stride = 2 ** round(math.log2(image_side / output.shape[2]))
        maps.append(FeatureMap(output.shape[1], stride))
    return maps
