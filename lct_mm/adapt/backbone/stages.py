"""Chooses the new backbone's output stages, so that each feature map keeps its stride."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...common.backbone_names import BACKBONES, PEERS, TIMM_PREFIX
from ...common.errors import InputError
from ...models.arguments import NUM_STAGES
from .shapes import FeatureMap
from .suitability import backbone_is_method_error
from .timm_models import timm_config


def backbone_config(
    name: str, old_cfg: Mapping, old_maps: Sequence[FeatureMap], paper_cfg: Mapping
) -> dict[str, Any]:
    """Return the config of a new backbone whose feature maps have the old backbone's strides.

    Args:
        name: The new backbone's name, such as ``'lct_tiny'`` or ``'timm:resnet18'``.
        old_cfg: The old backbone's config.
        old_maps: The old backbone's outputs.
        paper_cfg: The paper's backbone config for the task, which gives the window sizes and the
            drop path rate.
    """
    strides = [feature_map.stride or 32 for feature_map in old_maps]
    output_stride = strides[-1]
    stage_strides = _stage_strides(output_stride)
    # A map that is finer than the output stride comes from the only stage with its stride.
    finer_strides = [stride for stride in strides if stride < output_stride]
    indices = [stage_strides.index(stride) for stride in finer_strides if stride in stage_strides]
    # The remaining maps are at the output stride, and come from the last stages.
    remaining = len(strides) - len(finer_strides)
    indices += range(NUM_STAGES - remaining, NUM_STAGES)
    if (
        output_stride not in (8, 16, 32)
        or indices != sorted(set(indices))
        or [stage_strides[index] for index in indices if index >= 0] != strides
    ):
        evidence = f'gives strides {strides}, which are not those of a pyramid'
        raise backbone_is_method_error(old_cfg, evidence)

    if output_stride != 32 and (name not in BACKBONES or 'swin' in name):
        raise InputError(
            f'This config needs output stride {output_stride}, and {name} has only 32. '
            'Choose an lct or focus_lct backbone, or a head on several scales.'
        )
    if name.startswith(TIMM_PREFIX):
        return timm_config(name.removeprefix(TIMM_PREFIX), strides)
    if peer := PEERS.get(name):
        return dict(peer, out_indices=tuple(peer['out_indices'][index] for index in indices))

    new_type, arch = BACKBONES[name]
    cfg: dict[str, Any] = dict(type=new_type, arch=arch, out_indices=tuple(indices))
    if output_stride != 32:
        cfg['output_stride'] = output_stride
    if new_type == 'LcT':
        # A window covers as much of the image as in the paper: at half the stride, it doubles.
        paper_strides = _stage_strides(paper_cfg.get('output_stride', 32))
        stages = zip(paper_cfg['window_sizes'], paper_strides, stage_strides, strict=True)
        cfg['window_sizes'] = tuple(
            window * paper_stride // stride for window, paper_stride, stride in stages
        )
    # A config that already has one of our backbones has a drop path rate that suits its schedule.
    our_types = {backbone_type for backbone_type, _ in BACKBONES.values()}
    drop_path_source = old_cfg if old_cfg['type'] in our_types else paper_cfg
    cfg['drop_path_rate'] = drop_path_source.get('drop_path_rate', 0.0)
    return cfg


def _stage_strides(output_stride: int) -> list[int]:
    """Return the stride of each stage: 4, 8, 16 and 32, each limited to ``output_stride``."""
    return [min(4 * 2**stage, output_stride) for stage in range(NUM_STAGES)]
