"""Measures what a config's parts really output, without weights and without arithmetic."""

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

SIDE = 512
#: Some classifiers' backbones take only one size, and do not say which.
FIXED_SIDES = (256, 224, 32)

#: These change no shape, and would need downloads or compiled ops.
SHAPELESS = ('init_cfg', 'pretrained', 'dcn', 'plugins')


@dataclass(frozen=True)
class FeatureMap:
    channels: int
    #: None for a vector that is already pooled.
    stride: int | None


def build_on_meta_device(cfg: Mapping) -> nn.Module:
    """Build a part whose parameters have shapes and no values."""

    def empty(_module: nn.Module, _name: str, parameter: nn.Parameter) -> Any:
        return nn.Parameter(parameter.to('meta'), parameter.requires_grad)

    with register_module_parameter_registration_hook(empty):
        part = MODELS.build(cfg)
    part.eval()  # some backbones' `train` returns nothing
    return part


def without_weights(cfg: Mapping) -> Any:
    cfg = copy.deepcopy(cfg)
    for node in walk(cfg):
        for key in SHAPELESS:
            node.pop(key, None)
    return cfg


def image_channels(cfg: Mapping, backbone: nn.Module) -> int:
    return cfg.get('in_channels', input_channels(backbone))


def backbone_outputs(cfg: Mapping, backbone: nn.Module) -> list[FeatureMap] | None:
    """What a backbone gives for an image, or None if that is no sequence of maps."""
    size = cfg.get('img_size') or getattr(backbone, 'img_size', None) or FIXED_SIDES[0]
    sizes = [(each, each) if isinstance(each, int) else each for each in (size, *FIXED_SIDES)]
    images = [torch.zeros(2, image_channels(cfg, backbone), *each) for each in sizes]
    outputs, image = _run(cfg, backbone, images)
    return _described(outputs, image.shape[2])


def neck_outputs(cfg: Mapping, inputs: Sequence[FeatureMap]) -> list[FeatureMap] | None:
    given = tuple(
        torch.zeros(1, each.channels, *[SIDE // each.stride] * 2 if each.stride else [])
        for each in inputs
    )
    outputs, _ = _run(cfg, build_on_meta_device(cfg), [given])
    return _described([outputs] if isinstance(outputs, Tensor) else outputs, SIDE)


@torch.no_grad()
def _run(cfg: Mapping, part: nn.Module, candidates: Sequence[Any]) -> tuple[Any, Any]:
    """A part's output for the first input that it takes, and that input."""
    part.to('meta')
    for given in candidates:
        with suppress(RuntimeError, AssertionError):
            return part(apply_to(given, torch.is_tensor, lambda each: each.to('meta'))), given
    part = MODELS.build(cfg)  # a few parts look at values
    part.eval()
    return part(candidates[0]), candidates[0]


def _described(outputs: Any, side: int) -> list[FeatureMap] | None:
    if not isinstance(outputs, Sequence) or not all(
        isinstance(each, Tensor) and each.dim() in (2, 4) for each in outputs
    ):
        return None
    return [
        FeatureMap(
            out.shape[1], 2 ** round(math.log2(side / out.shape[2])) if out.dim() == 4 else None
        )
        for out in outputs
    ]
