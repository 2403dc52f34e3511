"""Finds the weights that a new run starts from."""

from collections.abc import Mapping
from pathlib import Path

from mmengine import Config

from ..errors import InputError
from ..models.record import recorded
from ..models.weights import DamagedCheckpointError, read_checkpoint
from .config import WORK_DIRS, walk

#: The settings that hold a part still, with the values that let it learn.
THAWED = dict(requires_grad=True, norm_eval=False, frozen_stages=-1)


def names_weights(cfg: Config) -> bool:
    """Whether the model loads any weights by itself."""
    return any(n.get('type') == 'Pretrained' or n.get('pretrained') for n in walk(cfg.get('model')))


def forget_weights(part: Mapping | None) -> None:
    """Keep a part of a model's config from loading weights by itself."""
    for node in walk(part):
        if any(step.get('type') == 'Pretrained' for step in walk(node.get('init_cfg'))):
            node['init_cfg'] = None
        if node.get('pretrained'):
            node['pretrained'] = None


def thaw(model: Mapping) -> None:
    """Let every part learn, as it must if it starts random."""
    for node in walk(model):
        node.update({key: THAWED[key] for key in THAWED if key in node})


def earlier_stage(cfg: Config) -> Path | None:
    """The last checkpoint of the run that the config's ``starts_from`` names, if it needs one."""
    stage = cfg.get('starts_from')
    if not stage or names_weights(cfg):
        return None
    folder = Path(WORK_DIRS, Path(stage).stem)
    newest = newest_checkpoint(folder)
    if newest and is_final(newest):
        return newest
    state, flag = ('has not finished', ' --resume') if newest else ('has not been trained', '')
    raise InputError(
        f'This config starts from {stage}, which {state} in {folder}. Run '
        f'`lct-mm train {stage}{flag}` first, or pass --pretrained CHECKPOINT or --from-scratch.'
    )


def newest_checkpoint(folder: Path) -> Path | None:
    saved = [*folder.glob('epoch_*.pth'), *folder.glob('iter_*.pth')]
    return max(saved, key=lambda path: (len(path.stem), path.stem), default=None)


def is_final(path: Path) -> bool:
    try:
        return recorded(read_checkpoint(path), path).get('finished', False)
    except DamagedCheckpointError:
        return False
