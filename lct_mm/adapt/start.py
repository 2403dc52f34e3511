"""What the swapped model starts from: its weights, what is frozen, and the input they expect."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from ..engine.config import walk
from ..engine.handover import THAWED
from ..errors import InputError
from ..models.arguments import NUM_STAGES
from .draft import Draft
from .probe import image_channels


def from_anywhere(checkpoint: str) -> str:
    """A path or URL that does not depend on the working directory."""
    return checkpoint if '://' in checkpoint else str(Path(checkpoint).expanduser().absolute())


def carried_over(old_cfg: Mapping, old: nn.Module, kind: str, pretrained: str | None) -> dict:
    """The new backbone's settings that follow from how the old one was trained."""
    settings: dict[str, Any] = {}
    if (channels := image_channels(old_cfg, old)) != 3:
        settings['in_channels'] = channels
    if old_cfg.get('with_cp') is True:
        settings['with_cp'] = True
    fixed_statistics = bool(getattr(old, 'norm_eval', False))  # because the batches are small
    synced = any(isinstance(each, nn.SyncBatchNorm) for each in old.modules())
    if kind != 'FocusSwin' and fixed_statistics and pretrained:
        settings['norm_eval'] = True
    elif kind != 'FocusSwin' and (synced or fixed_statistics):
        settings['norm_cfg'] = dict(type='SyncBN')
    if pretrained:
        if (frozen := getattr(old, 'frozen_stages', -1)) > 0:
            settings['frozen_stages'] = min(frozen, NUM_STAGES)
        settings['init_cfg'] = dict(type='Pretrained', checkpoint=from_anywhere(pretrained))
    return settings


def forget_old_weights(draft: Draft) -> None:
    """Call it before the new backbone is in place."""
    reason = "these are the old model's weights"
    if draft.get(('load_from',)):
        draft.set(('load_from',), None, reason)
    if draft.get(('resume',)):
        draft.set(('resume',), False, 'this is a new run')
    if draft.get(('starts_from',)):
        draft.set(('starts_from',), None, reason)
    if draft.get(('work_dir',)):
        draft.set(('work_dir',), None, "that folder is the old model's")
    for path, node in list(draft.nodes(('model',))):
        if path[1:2] == ('backbone',):
            continue
        if node.get('pretrained'):
            draft.set((*path, 'pretrained'), None, reason)
        if any(step.get('type') == 'Pretrained' for step in walk(node.get('init_cfg'))):
            draft.set((*path, 'init_cfg'), None, reason)
        for key in [key for key in THAWED if key in node]:
            draft.set((*path, key), THAWED[key], 'this part starts random, so it must learn')


def normalize(draft: Draft, recipe: Mapping, recorded: Mapping | None, pretrained: bool) -> None:
    """Normalise as the checkpoint records, or else as our own configs do."""
    inside = draft.get(('model', 'data_preprocessor')) or 'data_preprocessor' not in draft.cfg
    path = ('model', 'data_preprocessor') if inside else ('data_preprocessor',)
    steps = {
        str(node.get('type')).split('.')[-1] for node in walk(draft.get(('train_dataloader',)))
    }
    from_files = 'LoadImageFromFile' in steps
    if 'Normalize' in steps or draft.get(('model', 'backbone', 'in_channels'), 3) != 3:
        if pretrained and 'Normalize' in steps:
            raise InputError(
                "The config's pipeline normalises the images itself, so they may not suit the "
                'checkpoint. Move its Normalize step into model.data_preprocessor.'
            )
        return
    if not (from_files or pretrained):
        return
    (flag,) = (key for key in recipe if key.endswith('to_rgb'))
    wanted = recorded or dict(mean=recipe['mean'], std=recipe['std'], rgb=recipe[flag])
    flag = next((key for key in draft.get(path, {}) if key.endswith('to_rgb')), flag)
    reason = 'as the checkpoint expects' if recorded else "as all of lct_mm's configs have it"
    for key in ('mean', 'std'):
        current = draft.get((*path, key))
        if (current and list(current)) != wanted[key]:
            draft.set((*path, key), wanted[key], reason)
    # Files are read as BGR. Other sources, such as CIFAR, have an order that the config knows.
    if from_files and bool(draft.get((*path, flag))) != wanted['rgb']:
        draft.set((*path, flag), wanted['rgb'], reason)
        if draft.get((*path, 'rgb_to_bgr')):
            draft.set((*path, 'rgb_to_bgr'), False, reason)
