"""Finds the weights that a new run starts from."""

from collections.abc import Mapping
from pathlib import Path

from mmengine import Config

from ..config_tree import walk
from ..errors import InputError
from .reading import WORK_DIRS
from .saved import find_saved_config, read_work_dir

#: The settings that freeze a part, with the values that let it learn.
UNFROZEN = dict(requires_grad=True, norm_eval=False, frozen_stages=-1)


def has_pretrained_weights(cfg: Config) -> bool:
    """Whether the model loads any weights by itself."""
    return any(n.get('type') == 'Pretrained' or n.get('pretrained') for n in walk(cfg.get('model')))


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
    if not stage or has_pretrained_weights(cfg):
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
