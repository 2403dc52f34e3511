"""Sets how a swapped model starts: its weights, its frozen layers and its input normalisation."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from ...common.config_tree import walk
from ...common.errors import InputError
from ...configuration.editor import ConfigEditor
from ...configuration.pretrained import can_normalize, remove_weights
from ...models.arguments import NUM_STAGES
from .shapes import image_channels


def inherited_settings(
    old_cfg: Mapping, old_backbone: nn.Module, new_type: str, pretrained: bool
) -> dict:
    """Return the settings that the new backbone takes over from the old one.

    These are the input channels, frozen or synchronised BatchNorm, activation checkpointing and
    frozen stages, as far as the new backbone supports them.

    Args:
        old_cfg: The old backbone's config.
        old_backbone: The old backbone, built.
        new_type: The registered type of the new backbone.
        pretrained: Whether the new backbone starts from pretrained weights. If not, nothing is
            frozen.
    """
    settings: dict[str, Any] = {}
    if (channels := image_channels(old_cfg, old_backbone)) != 3:
        settings['in_channels'] = channels
    has_batch_norm = new_type != 'FocusSwin'
    had_frozen_statistics = bool(getattr(old_backbone, 'norm_eval', False))
    if has_batch_norm and had_frozen_statistics and pretrained:
        settings['norm_eval'] = True
    if new_type == 'LcTTimmBackbone':  # It takes none of the settings below.
        return settings
    if old_cfg.get('with_cp') is True:
        settings['with_cp'] = True
    # Frozen statistics are a sign of small batches, which SyncBN also helps with.
    had_sync_bn = any(isinstance(module, nn.SyncBatchNorm) for module in old_backbone.modules())
    if has_batch_norm and 'norm_eval' not in settings and (had_sync_bn or had_frozen_statistics):
        settings['norm_cfg'] = dict(type='SyncBN')
    frozen_stages = getattr(old_backbone, 'frozen_stages', -1)
    if pretrained and frozen_stages > 0:
        settings['frozen_stages'] = min(frozen_stages, NUM_STAGES)
    return settings


def remove_old_weights(editor: ConfigEditor) -> None:
    """Keep the config from resuming, loading or overwriting the old model's checkpoints.

    The backbone's own config is not changed. Call this before the new backbone is in place.
    """
    if editor.get(('resume',)):
        editor.set(('resume',), False, 'this is a new run')
    if editor.get(('work_dir',)):
        editor.set(('work_dir',), None, "that folder is the old model's")
    remove_weights(editor, "these are the old model's weights", skip='backbone')


def _training_types(editor: ConfigEditor) -> set[str]:
    """Return every ``type`` in the training data loader's config, without its scope prefix."""
    nodes = walk(editor.get(('train_dataloader',)))
    return {str(node.get('type')).split('.')[-1] for node in nodes}


def set_normalization(
    editor: ConfigEditor, paper_preprocessor: Mapping, recorded: Mapping | None, pretrained: bool
) -> None:
    """Set the data preprocessor's mean, standard deviation and channel order for the new backbone.

    Nothing changes if the input does not have three channels, or if a random backbone trains on
    images that are not read from files. A pipeline with its own ``Normalize`` step is also left
    alone, and is refused for a pretrained backbone.

    Args:
        editor: The editor of the config.
        paper_preprocessor: The paper's data preprocessor for the task, which is the default.
        recorded: The ``mean``, ``std`` and ``rgb`` that the checkpoint records, if it does.
        pretrained: Whether the new backbone starts from a checkpoint.
    """
    if not can_normalize(editor.cfg):
        if pretrained:
            raise InputError(
                "The config's pipeline normalises the images itself, so they may not suit the "
                'checkpoint. Move its Normalize step into model.data_preprocessor.'
            )
        return
    if editor.get(('model', 'backbone', 'in_channels'), 3) != 3:
        return
    reads_files = 'LoadImageFromFile' in _training_types(editor)
    if not (reads_files or pretrained):
        return

    in_model = editor.get(('model', 'data_preprocessor')) or 'data_preprocessor' not in editor.cfg
    path = ('model', 'data_preprocessor') if in_model else ('data_preprocessor',)
    # The libraries call this setting either `to_rgb` or `bgr_to_rgb`.
    (paper_rgb_key,) = (key for key in paper_preprocessor if key.endswith('to_rgb'))
    rgb_key = next((key for key in editor.get(path, {}) if key.endswith('to_rgb')), paper_rgb_key)
    wanted = recorded or dict(
        mean=paper_preprocessor['mean'],
        std=paper_preprocessor['std'],
        rgb=paper_preprocessor[paper_rgb_key],
    )
    reason = 'as the checkpoint expects' if recorded else "as all of lct_mm's configs have it"
    for key in ('mean', 'std'):
        current = editor.get((*path, key))
        if (current and list(current)) != wanted[key]:
            editor.set((*path, key), wanted[key], reason)
    # Files are read as BGR. For other sources, such as CIFAR, only the config knows the order.
    if reads_files and bool(editor.get((*path, rgb_key))) != wanted['rgb']:
        editor.set((*path, rgb_key), wanted['rgb'], reason)
        if editor.get((*path, 'rgb_to_bgr')):
            editor.set((*path, 'rgb_to_bgr'), False, reason)


def replace_compiled_norms(editor: ConfigEditor) -> None:
    """Replace ``MMSyncBN``, which needs compiled mmcv, by ``SyncBN`` outside the backbone."""
    for path, node in list(editor.nodes(('model',))):
        if node.get('type') == 'MMSyncBN' and path[1] != 'backbone':
            kept = {key: node[key] for key in ('requires_grad', 'eps', 'momentum') if key in node}
            editor.set(path, dict(type='SyncBN', **kept), "PyTorch's own needs no compiled mmcv")
