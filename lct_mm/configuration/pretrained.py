"""Finds the weights that a new run starts from."""

from collections.abc import Mapping
from pathlib import Path

import torch
from mmengine import Config

from .. import models
from ..backbone_names import AUTO, BACKBONES
from ..config_tree import walk
from ..errors import InputError
from .reading import WORK_DIRS
from .saved import find_saved_config, read_work_dir

#: The settings that freeze a part, with the values that let it learn.
UNFROZEN = dict(requires_grad=True, norm_eval=False, frozen_stages=-1)


def has_pretrained_weights(cfg: Config) -> bool:
    """Whether the model loads any weights by itself."""
    return bool(named_checkpoints(cfg) or _automatic_weights(cfg))


def starting_weights(cfg: Config) -> str | None:
    """What a new run of this config starts from: a file, a URL, a name or an earlier stage."""
    named = cfg.get('load_from') or next(iter(named_checkpoints(cfg)), None)
    return named or cfg.get('starts_from') or _automatic_weights(cfg)


def default_weights(backbone: Mapping | None) -> str | None:
    """The name of the ImageNet weights that fit this config of a backbone, if any do."""
    settings = {key: value for key, value in (backbone or {}).items() if key != '_scope_'}
    kind = settings.pop('type', None)
    name = str(getattr(kind, '__name__', kind)).rpartition('.')[2]
    if name not in {each for each, _ in BACKBONES.values()}:
        return None
    with torch.device('meta'):
        return getattr(models, name)(**settings).default_weights


def named_checkpoints(cfg: Config) -> list[str]:
    """Those that parts of the model load by themselves, other than by default."""
    sources = (
        node.get('checkpoint') if node.get('type') == 'Pretrained' else node.get('pretrained')
        for node in walk(cfg.get('model'))
    )
    return [str(each) for each in sources if each and each != AUTO]


def _automatic_weights(cfg: Config) -> str | None:
    for node in walk(cfg.get('model')):
        if any(step.get('checkpoint') == AUTO for step in walk(node.get('init_cfg'))):
            return default_weights(node)
    return None


def remove_pretrained(part: Mapping | None) -> None:
    """Keep a part of a model's config from loading weights by itself."""
    for node in walk(part):
        if any(step.get('type') == 'Pretrained' for step in walk(node.get('init_cfg'))):
            node['init_cfg'] = None
        if node.get('pretrained'):
            node['pretrained'] = None


def unfreeze(model: Mapping) -> None:
    """Let every part learn, as it must if it starts random."""
    for node in walk(model):
        node.update({key: UNFROZEN[key] for key in UNFROZEN if key in node})


def previous_stage_checkpoint(cfg: Config) -> Path | None:
    """The last checkpoint of the run that the config's ``starts_from`` names, if it needs one."""
    stage = cfg.get('starts_from')
    if not stage or named_checkpoints(cfg):
        return None
    folder = Path(WORK_DIRS, Path(stage).stem)
    checkpoints = read_work_dir(folder)[1] if find_saved_config(folder) else None
    if checkpoints and (final := checkpoints.final()):
        return final
    state, flag = ('has not finished', ' --resume') if checkpoints else ('has not been trained', '')
    raise InputError(
        f'This config starts from {stage}, which {state} in {folder}. Run '
        f'`lct-mm train {stage}{flag}` first, or pass --pretrained CHECKPOINT or --from-scratch.'
    )
