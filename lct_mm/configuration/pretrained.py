"""Finds and removes the pretrained weights that a config names. ``start.py`` chooses among them."""

from collections.abc import Mapping
from pathlib import Path

import torch
from mmengine import Config

from .. import models
from ..common.backbone_names import AUTO, BACKBONES, SHIPPED_DETECTORS
from ..common.config_tree import KeyPath, differences, walk
from ..common.errors import InputError
from ..tasks import CLASSIFICATION
from .editor import ConfigEditor
from .reading import WORK_DIRS, paper_config, read_config, uses_lct_runner
from .saved import find_saved_config, read_work_dir

OUR_BACKBONE_TYPES = {backbone_type for backbone_type, _ in BACKBONES.values()}

#: The settings that freeze a part, with the values that let it learn.
UNFROZEN = dict(requires_grad=True, norm_eval=False, frozen_stages=-1)

#: The settings in which a config may differ from a shipped detector, and still use its weights.
FREE_SETTINGS = ('num_classes', 'init_cfg', 'batch_augments')


def has_pretrained_weights(cfg: Config) -> bool:
    """Return True if a part of the model loads weights when it is initialised.

    The config's ``load_from`` and ``starts_from`` do not count.
    """
    return bool(named_checkpoints(cfg) or _automatic_weights(cfg))


def starting_weights(cfg: Config) -> str | None:
    """Return what a new run of this config starts from, or None for random weights.

    The result is a path, a URL, a name of weights, or the config of an earlier training stage.
    """
    named = cfg.get('load_from') or next(iter(named_checkpoints(cfg)), None)
    return named or cfg.get('starts_from') or _automatic_weights(cfg)


def default_weights(backbone: Mapping | None) -> str | None:
    """Return the name of the ImageNet weights that fit a backbone's config.

    Returns None if the backbone is not one of ours, or if no weights fit its settings.
    """
    settings = {key: value for key, value in (backbone or {}).items() if key != '_scope_'}
    stated_type = settings.pop('type', None)
    # The type is a class or a name, and the name may have a scope prefix.
    class_name = str(getattr(stated_type, '__name__', stated_type)).rpartition('.')[2]
    if class_name not in OUR_BACKBONE_TYPES:
        return None
    with torch.device('meta'):
        return getattr(models, class_name)(**settings).default_weights


def named_checkpoints(cfg: Config) -> list[str]:
    """Return the checkpoints that the model's ``init_cfg`` and ``pretrained`` settings name.

    ``'auto'``, which stands for a backbone's default weights, is left out.
    """
    checkpoints = []
    for node in walk(cfg.get('model')):
        key = 'checkpoint' if node.get('type') == 'Pretrained' else 'pretrained'
        source = node.get(key)
        if source and source != AUTO:
            checkpoints.append(str(source))
    return checkpoints


def _automatic_weights(cfg: Config) -> str | None:
    """Return the name of the weights that ``checkpoint='auto'`` in the model stands for, if any."""
    for node in walk(cfg.get('model')):
        if any(step.get('checkpoint') == AUTO for step in walk(node.get('init_cfg'))):
            return default_weights(node)
    return None


def has_our_backbone(cfg: Config) -> bool:
    """Return True if the backbone's type comes from this package, including the timm wrapper."""
    backbone_type = str((cfg.model.get('backbone') or {}).get('type')).rpartition('.')[2]
    return backbone_type == 'LcTTimmBackbone' or backbone_type in OUR_BACKBONE_TYPES


def can_normalize(cfg: Config) -> bool:
    """Return True if the training pipeline has no ``Normalize`` step.

    The model's data preprocessor then does the normalisation, where we can set it.
    """
    steps = walk(cfg.get('train_dataloader'))
    return not any(str(step.get('type')).rpartition('.')[2] == 'Normalize' for step in steps)


def shipped_model(cfg: Config) -> str | None:
    """Return the name of the shipped classifier or detector that fits this config's model, if any.

    The config must inherit from a shipped one. A classifier is recognised by its data
    preprocessor. A detector must equal the shipped one, except in ``FREE_SETTINGS``.
    """
    name = default_weights(cfg.model.get('backbone'))
    if not (name and uses_lct_runner(cfg)):
        return None
    if cfg.model.get('data_preprocessor') == paper_config(CLASSIFICATION).model.data_preprocessor:
        return name
    if (detector := f'ssdlite_{name}') not in SHIPPED_DETECTORS:
        return None
    shipped = read_config(f'{detector}_coco').model
    for part in ('data_preprocessor', 'neck', 'bbox_head'):
        changed = differences(cfg.model.get(part) or {}, shipped[part])
        if any(path[0] not in FREE_SETTINGS for path in changed):
            return None
    return detector


def remove_checkpoints(editor: ConfigEditor, part: KeyPath, reason: str) -> None:
    """Clear each ``pretrained`` setting and ``Pretrained`` initialiser at or below ``part``."""
    for path, node in list(editor.nodes(part)):
        if node.get('pretrained'):
            editor.set((*path, 'pretrained'), None, reason)
        if _loads_checkpoint(node.get('init_cfg')):
            editor.set((*path, 'init_cfg'), None, reason)


def _loads_checkpoint(init_cfg: object) -> bool:
    """Return True if an ``init_cfg`` has an initialiser of the type ``Pretrained``."""
    return any(initializer.get('type') == 'Pretrained' for initializer in walk(init_cfg))


def unfreeze(editor: ConfigEditor, part: KeyPath, reason: str) -> None:
    """Switch off each setting at or below ``part`` that freezes weights or norm statistics."""
    for path, node in list(editor.nodes(part)):
        for key, value in UNFROZEN.items():
            if key in node:
                editor.set((*path, key), value, reason)


def remove_weights(editor: ConfigEditor, reason: str, skip: str | None = None) -> None:
    """Make the model start from random weights, and unfreeze it.

    ``skip`` is the key of a part of the model, such as ``'backbone'``, that is left as it is.
    """
    for path in (('load_from',), ('starts_from',), ('model', 'pretrained')):
        if editor.get(path):
            editor.set(path, None, reason)
    if _loads_checkpoint(editor.get(('model', 'init_cfg'))):
        editor.set(('model', 'init_cfg'), None, reason)
    for name in [name for name in editor.cfg.model if name != skip]:
        remove_checkpoints(editor, ('model', name), reason)
        unfreeze(editor, ('model', name), 'this part starts random, so it must learn')


def previous_stage_checkpoint(cfg: Config) -> Path | None:
    """Return the final checkpoint of the training stage that the config's ``starts_from`` names.

    Returns None if there is no such stage, or if the model names a checkpoint of its own. Raises
    an error if the stage has not been trained to its end.
    """
    stage = cfg.get('starts_from')
    if not stage or named_checkpoints(cfg):
        return None
    folder = Path(WORK_DIRS, Path(stage).stem)
    checkpoints = read_work_dir(folder)[1] if find_saved_config(folder) else None
    if checkpoints and (final := checkpoints.final()):
        return final
    state = 'has not finished' if checkpoints else 'has not been trained'
    flag = ' --resume' if checkpoints else ''
    raise InputError(
        f'This config starts from {stage}, which {state} in {folder}. Run '
        f'`lct-mm train {stage}{flag}` first, or pass --pretrained CHECKPOINT or --from-scratch.'
    )
