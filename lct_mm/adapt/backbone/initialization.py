"""What the swapped model starts from: its weights, what is frozen, and the input they expect."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from ...common.config_tree import walk
from ...common.errors import InputError
from ...configuration.editor import ConfigEditor
from ...configuration.pretrained import can_normalize, remove_weights
from ...models.arguments import NUM_STAGES
from .shapes import image_channels


def inherited_settings(old_cfg: Mapping, old: nn.Module, kind: str, trained: bool) -> dict:
    """Return the new backbone's settings that follow from how the old one was trained."""
    settings: dict[str, Any] = {}
    if (channels := image_channels(old_cfg, old)) != 3:
        settings['in_channels'] = channels
    fixed_statistics = bool(getattr(old, 'norm_eval', False))  # because the batches are small
    if kind != 'FocusSwin' and fixed_statistics and trained:
        settings['norm_eval'] = True
    if kind == 'LcTTimmBackbone':  # it takes none of the others
        return settings
    if old_cfg.get('with_cp') is True:
        settings['with_cp'] = True
    synced = any(isinstance(each, nn.SyncBatchNorm) for each in old.modules())
    if kind != 'FocusSwin' and 'norm_eval' not in settings and (synced or fixed_statistics):
        settings['norm_cfg'] = dict(type='SyncBN')
    if trained and (frozen := getattr(old, 'frozen_stages', -1)) > 0:
        settings['frozen_stages'] = min(frozen, NUM_STAGES)
    return settings


def remove_old_weights(editor: ConfigEditor) -> None:
    """Drop the old model's checkpoints and folder. Call it before the new backbone is in place."""
    if editor.get(('resume',)):
        editor.set(('resume',), False, 'this is a new run')
    if editor.get(('work_dir',)):
        editor.set(('work_dir',), None, "that folder is the old model's")
    remove_weights(editor, "these are the old model's weights", skip='backbone')


def _pipeline_steps(editor: ConfigEditor) -> set[str]:
    nodes = walk(editor.get(('train_dataloader',)))
    return {str(node.get('type')).split('.')[-1] for node in nodes}


def normalize(
    editor: ConfigEditor, recipe: Mapping, stored: Mapping | None, pretrained: bool
) -> None:
    """Normalise as the checkpoint records, or else as our own configs do."""
    inside = editor.get(('model', 'data_preprocessor')) or 'data_preprocessor' not in editor.cfg
    path = ('model', 'data_preprocessor') if inside else ('data_preprocessor',)
    from_files = 'LoadImageFromFile' in _pipeline_steps(editor)
    if not can_normalize(editor.cfg) or editor.get(('model', 'backbone', 'in_channels'), 3) != 3:
        if pretrained and not can_normalize(editor.cfg):
            raise InputError(
                "The config's pipeline normalises the images itself, so they may not suit the "
                'checkpoint. Move its Normalize step into model.data_preprocessor.'
            )
        return
    if not (from_files or pretrained):
        return
    (flag,) = (key for key in recipe if key.endswith('to_rgb'))
    wanted = stored or dict(mean=recipe['mean'], std=recipe['std'], rgb=recipe[flag])
    flag = next((key for key in editor.get(path, {}) if key.endswith('to_rgb')), flag)
    reason = 'as the checkpoint expects' if stored else "as all of lct_mm's configs have it"
    for key in ('mean', 'std'):
        current = editor.get((*path, key))
        if (current and list(current)) != wanted[key]:
            editor.set((*path, key), wanted[key], reason)
    # Files are read as BGR. Other sources, such as CIFAR, have an order that the config knows.
    if from_files and bool(editor.get((*path, flag))) != wanted['rgb']:
        editor.set((*path, flag), wanted['rgb'], reason)
        if editor.get((*path, 'rgb_to_bgr')):
            editor.set((*path, 'rgb_to_bgr'), False, reason)


def replace_compiled_norms(editor: ConfigEditor) -> None:
    for path, node in list(editor.nodes(('model',))):
        if node.get('type') == 'MMSyncBN' and path[1] != 'backbone':
            kept = {key: node[key] for key in ('requires_grad', 'eps', 'momentum') if key in node}
            editor.set(path, dict(type='SyncBN', **kept), "PyTorch's own needs no compiled mmcv")
