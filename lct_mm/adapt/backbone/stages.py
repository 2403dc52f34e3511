"""Chooses the new backbone's stages, so that each map keeps its stride."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...common.backbone_names import BACKBONES, PEERS, TIMM
from ...common.errors import InputError
from ...models.arguments import NUM_STAGES
from .shapes import FeatureMap
from .suitability import backbone_is_method
from .timm_models import timm_config


def backbone_config(
    name: str, old: Mapping, maps: Sequence[FeatureMap], recipe: Mapping
) -> dict[str, Any]:
    """The config of backbone ``name``, given the old one's maps and the paper's for this task."""
    strides = [each.stride or 32 for each in maps]
    output_stride = strides[-1]
    ours = _strides(output_stride)
    # Maps at the output stride are the last stages. Each finer one is the only stage of its stride.
    finer = [stride for stride in strides if stride < output_stride]
    indices = [ours.index(stride) for stride in finer if stride in ours]
    indices += range(NUM_STAGES - len(strides) + len(finer), NUM_STAGES)
    if (
        output_stride not in (8, 16, 32)
        or indices != sorted(set(indices))
        or [ours[index] for index in indices if index >= 0] != strides
    ):
        raise backbone_is_method(old, f'gives strides {strides}, which are not those of a pyramid')

    if output_stride != 32 and (name not in BACKBONES or 'swin' in name):
        raise InputError(
            f'This config needs output stride {output_stride}, and {name} has only 32. '
            'Choose an lct or focus_lct backbone, or a head on several scales.'
        )
    if name.startswith(TIMM):
        return timm_config(name.removeprefix(TIMM), strides)
    if peer := PEERS.get(name):
        return dict(peer, out_indices=tuple(peer['out_indices'][index] for index in indices))
    kind, arch = BACKBONES[name]
    cfg: dict[str, Any] = dict(type=kind, arch=arch, out_indices=tuple(indices))
    if output_stride != 32:
        cfg['output_stride'] = output_stride
    if kind == 'LcT':  # a stage's window doubles for each stride that it loses
        theirs = _strides(recipe.get('output_stride', 32))
        cfg['window_sizes'] = tuple(
            window * before // now
            for window, before, now in zip(recipe['window_sizes'], theirs, ours, strict=True)
        )
    # A config that has one of our backbones already has a rate that suits its length.
    is_ours = old['type'] in {kind for kind, _ in BACKBONES.values()}
    return cfg | dict(drop_path_rate=(old if is_ours else recipe).get('drop_path_rate', 0.0))


def _strides(output_stride: int) -> list[int]:
    return [min(4 << stage, output_stride) for stage in range(NUM_STAGES)]
