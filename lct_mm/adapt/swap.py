"""Puts one of our backbones into any mmpretrain, mmdet or mmseg config."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from mmengine.registry import init_default_scope
from torch import nn

from ..engine.config import recipe_for
from ..engine.console import silence
from ..engine.fit import model_of
from ..engine.tasks import task_of
from ..errors import blame
from ..files import check_new
from ..models import arguments
from ..models.record import recorded
from ..models.weights import load_backbone, read_checkpoint
from . import channels, optimizer, probe, start, suitability, trial
from .draft import Change, Draft
from .stages import BACKBONES, PEERS, backbone_for

BY_HAND = 'See docs/adapt.md for swapping it by hand.'


def adapt_config(
    config: str | Path,
    backbone: str,
    out: str | Path,
    *,
    pretrained: str | Path | None = None,
    keep_optimizer: bool = False,
    overwrite: bool = False,
) -> list[Change]:
    """Write a config that inherits from ``config`` and uses ``backbone``. Returns the changes.

    Args:
        config: A path, a shipped config's name, or such as ``'mmdet::retinanet/NAME.py'``.
        backbone: Such as ``'lct_base'``, ``'focus_lct_tiny'`` or ``'focus_swin_tiny'``.
        out: The ``.py`` file to write, once the new model has been built and run.
        pretrained: A checkpoint, of any task, for the new backbone.
        keep_optimizer: Keep the config's optimiser and rate, in place of the paper's AdamW.
        overwrite: Replace ``out`` if it exists.
    """
    check_new(out := Path(out), ('.py',), overwrite)
    draft = swapped(config, backbone, str(pretrained) if pretrained else None, keep_optimizer)
    draft.save(out, f'Its base, with the backbone {backbone}.')
    return draft.changes


def swapped(
    config: str | Path, backbone: str, pretrained: str | None = None, keep_optimizer: bool = False
) -> Draft:
    """The config with the new backbone, known to build and run."""
    draft = Draft(config)
    with quietly():
        swap_model(draft, backbone, pretrained)
        model, _ = try_model(draft)
        if pretrained:
            load_backbone(model.get_submodule('backbone'), read_checkpoint(pretrained), pretrained)
        swap_optimizer(draft, model, bool(pretrained), keep_optimizer)
    return draft


def swap_model(draft: Draft, backbone: str, pretrained: str | None) -> list[probe.Map]:
    """Change the model and what it starts from. Returns the old backbone's maps."""
    arguments.one_of('The backbone', backbone, [*BACKBONES, *PEERS])
    recipe = recipe_for(task_of(draft.cfg)).model
    record = recorded(read_checkpoint(pretrained), pretrained) if pretrained else {}
    init_default_scope(draft.cfg.default_scope)
    suitability.check_model(draft.cfg.model)
    old_cfg = probe.shape_only(draft.cfg.model.backbone)
    with blame("The config's own backbone cannot be measured", BY_HAND):
        old = probe.hollow(old_cfg)
        suitability.check_backbone(old_cfg, old)
        old_maps = probe.backbone_outputs(old_cfg, old)
    if not old_maps:
        raise suitability.is_the_method(old_cfg, 'does not return a sequence of maps')

    new_cfg = backbone_for(backbone, old_cfg, old_maps, recipe.backbone)
    new_cfg |= start.carried_over(old_cfg, old, new_cfg['type'], pretrained)
    new_shape = probe.shape_only(new_cfg)
    new_maps = probe.backbone_outputs(new_shape, probe.hollow(new_shape)) or []
    import_us(draft)
    start.forget_old_weights(draft)
    strides = tuple(each.stride for each in new_maps)
    state = 'it starts from the checkpoint' if pretrained else 'it starts random, and is not frozen'
    reason = f'its maps have the strides that the old ones had, {strides}; {state}'
    draft.set(('model', 'backbone'), new_cfg, reason)
    with blame("The config's neck cannot be measured", BY_HAND):
        channels.rewire(draft, old_maps, new_maps)
    if backbone in PEERS:
        channels.drop_expansion(draft, new_maps[-1])
    start.normalize(draft, recipe.data_preprocessor, record.get('normalization'), bool(pretrained))
    return old_maps


def try_model(draft: Draft) -> tuple[nn.Module, int]:
    """The model as its file will give it, and the side of an image that it has run on."""
    with blame('The swapped model does not run', BY_HAND):
        model = model_of(trial.lightened(draft.reread()))
        return model, trial.predict(draft.cfg, model)


def swap_optimizer(draft: Draft, model: nn.Module, pretrained: bool, keep: bool) -> None:
    if not draft.get(optimizer.WRAPPER):  # a config for testing only
        return
    optimizer.rewrite_rules(draft, model, pretrained)
    if not keep:
        optimizer.use_adamw(draft, recipe_for(task_of(draft.cfg)))
    with blame("The config's optimiser does not suit the new backbone", BY_HAND):
        trial.build_optimizer(draft.reread(), model)


@contextmanager
def quietly() -> Iterator[None]:
    """Keep trial models from talking, and from moving the caller's random numbers on."""
    with silence(), torch.random.fork_rng([]):
        yield


def import_us(draft: Draft) -> None:
    imports = draft.get(('custom_imports', 'imports')) or []
    imports = [imports] if isinstance(imports, str) else list(imports)
    if 'lct_mm' not in imports:
        # First, since the others may import models that need our repairs.
        draft.set(('custom_imports', 'imports'), ['lct_mm', *imports], 'it registers our types')
