"""Finds and removes the weights that a config names. ``start.py`` chooses among them."""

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

#: The settings that freeze a part, with the values that let it learn.
UNFROZEN = dict(requires_grad=True, norm_eval=False, frozen_stages=-1)

#: In these settings a config may differ from the shipped detector that it starts from.
FREE_SETTINGS = ('num_classes', 'init_cfg', 'batch_augments')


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


def has_our_backbone(cfg: Config) -> bool:
    kind = str((cfg.model.get('backbone') or {}).get('type')).rpartition('.')[2]
    return kind in ('LcTTimmBackbone', *(name for name, _ in BACKBONES.values()))


def can_normalize(cfg: Config) -> bool:
    """Return True if the pipeline leaves normalisation to the model, where we can set it."""
    steps = walk(cfg.get('train_dataloader'))
    return not any(str(step.get('type')).rpartition('.')[2] == 'Normalize' for step in steps)


def shipped_model(cfg: Config) -> str | None:
    """Return the name of the shipped classifier or detector that has this config's model."""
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
    """Keep a part of a model's config from loading weights by itself."""
    for path, node in list(editor.nodes(part)):
        if node.get('pretrained'):
            editor.set((*path, 'pretrained'), None, reason)
        if any(step.get('type') == 'Pretrained' for step in walk(node.get('init_cfg'))):
            editor.set((*path, 'init_cfg'), None, reason)


def unfreeze(editor: ConfigEditor, part: KeyPath, reason: str) -> None:
    for path, node in list(editor.nodes(part)):
        for key in [key for key in UNFROZEN if key in node]:
            editor.set((*path, key), UNFROZEN[key], reason)


def remove_weights(editor: ConfigEditor, reason: str, skip: str | None = None) -> None:
    """Let every part of the model but ``skip`` start random, and learn."""
    for path in (('load_from',), ('starts_from',), ('model', 'pretrained')):
        if editor.get(path):
            editor.set(path, None, reason)
    if any(step.get('type') == 'Pretrained' for step in walk(editor.get(('model', 'init_cfg')))):
        editor.set(('model', 'init_cfg'), None, reason)
    for name in [name for name in editor.cfg.model if name != skip]:
        remove_checkpoints(editor, ('model', name), reason)
        unfreeze(editor, ('model', name), 'this part starts random, so it must learn')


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
