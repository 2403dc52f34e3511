"""Puts one of our backbones into any mmpretrain, mmdet or mmseg config."""

from pathlib import Path

from mmengine import Config
from mmengine.registry import init_default_scope
from torch import nn

from ...checkpoints.io import read_checkpoint
from ...checkpoints.loading import load_backbone
from ...checkpoints.metadata import read_metadata
from ...common.backbone_names import BACKBONES, PEERS, TIMM
from ...common.errors import library_errors
from ...common.files import check_output_path
from ...configuration.building import build_inference_model
from ...configuration.editor import Change, ConfigEditor
from ...configuration.reading import paper_config
from ...configuration.start import Start, apply_weights, choose_start
from ...models import arguments
from ...tasks import get_task
from .. import dry_run
from ..runtime import state_runtime
from . import channels, initialization, optimizer, shapes, suitability
from .stages import backbone_config

BY_HAND = 'See docs/adapt.md for swapping it by hand.'


def adapt_config(
    config: str | Path,
    backbone: str,
    out: str | Path,
    *,
    pretrained: str | Path | None = None,
    from_scratch: bool = False,
    keep_optimizer: bool = False,
    overwrite: bool = False,
) -> list[Change]:
    """Write a config that inherits from ``config`` and uses ``backbone``. Returns the changes.

    Args:
        config: A path, a shipped config's name, or such as ``'mmdet::retinanet/NAME.py'``.
        backbone: Such as ``'lct_base'``, ``'focus_lct_tiny'`` or ``'timm:resnet18'``.
        out: The ``.py`` file to write, once the new model has been built and run.
        pretrained: A checkpoint, of any task, for the new backbone, in place of ImageNet weights.
        from_scratch: Start the new backbone from random weights.
        keep_optimizer: Keep the config's optimiser and learning rate, not the paper's AdamW.
        overwrite: Replace ``out`` if it exists.
    """
    check_output_path(out := Path(out), ('.py',), overwrite)
    editor = swap_backbone(
        config, backbone, str(pretrained) if pretrained else None, keep_optimizer, from_scratch
    )
    editor.save(out, 'adapt', f'its base, with the backbone {backbone}.')
    return editor.changes


def swap_backbone(
    config: str | Path | Config,
    backbone: str,
    pretrained: str | None = None,
    keep_optimizer: bool = False,
    from_scratch: bool = False,
) -> ConfigEditor:
    """The config with the new backbone, known to build and run."""
    editor = ConfigEditor(config)
    start = choose_start(
        editor.cfg, 'adapt', pretrained=pretrained, from_scratch=from_scratch, backbone=backbone
    )
    with dry_run.isolated():
        swap_model(editor, backbone, start)
        model, _ = dry_run_model(editor)
        if source := start.weights:
            load_backbone(model.get_submodule('backbone'), read_checkpoint(source), source)
        swap_optimizer(editor, model, start, keep_optimizer)
    return editor


def swap_model(editor: ConfigEditor, backbone: str, start: Start) -> list[shapes.FeatureMap]:
    """Change the model and what it starts from. Returns the old backbone's maps."""
    if not backbone.startswith(TIMM):
        arguments.one_of('The backbone', backbone, [*BACKBONES, *PEERS])
    recipe = paper_config(get_task(editor.cfg)).model
    init_default_scope(editor.cfg.default_scope)
    suitability.check_model(editor.cfg.model)
    old_cfg = shapes.without_weights(editor.cfg.model.backbone)
    with library_errors("The config's own backbone cannot be measured", BY_HAND):
        old = shapes.build_on_meta_device(old_cfg)
        suitability.check_backbone(old_cfg, old)
        old_maps = shapes.backbone_outputs(old_cfg, old)
    if not old_maps:
        raise suitability.backbone_is_method(old_cfg, 'does not return a sequence of maps')

    new_cfg = backbone_config(backbone, old_cfg, old_maps, recipe.backbone)
    pretrained = start.weights
    metadata = read_metadata(read_checkpoint(pretrained), pretrained) if pretrained else {}
    new_cfg |= initialization.inherited_settings(old_cfg, old, new_cfg['type'], bool(pretrained))
    new_shape = shapes.without_weights(new_cfg)
    new_maps = shapes.backbone_outputs(new_shape, shapes.build_on_meta_device(new_shape)) or []
    state_runtime(editor)
    initialization.remove_old_weights(editor)
    initialization.replace_compiled_norms(editor)
    strides = tuple(each.stride for each in new_maps)
    reason = f'its maps have the strides that the old ones had, {strides}'
    reason += '' if pretrained else '; it starts random, and is not frozen'
    editor.set(('model', 'backbone'), new_cfg, reason)
    apply_weights(editor, start)
    with library_errors("The config's neck cannot be measured", BY_HAND):
        channels.rewire(editor, old_maps, new_maps)
    if backbone not in BACKBONES:
        channels.drop_expansion(editor, new_maps[-1])
    initialization.normalize(
        editor, recipe.data_preprocessor, metadata.get('normalization'), bool(pretrained)
    )
    return old_maps


def dry_run_model(editor: ConfigEditor) -> tuple[nn.Module, int]:
    """The model as its file will give it, and the side of an image that it has run on."""
    with library_errors('The swapped model does not run', BY_HAND):
        model = build_inference_model(dry_run.reduce_for_dry_run(editor.reread()))
        return model, dry_run.predict(editor.cfg, model)


def swap_optimizer(editor: ConfigEditor, model: nn.Module, start: Start, keep: bool) -> None:
    if not editor.get(optimizer.WRAPPER):  # a config for testing only
        return
    optimizer.rewrite_rules(editor, model, bool(start.weights))
    if not keep:
        optimizer.use_adamw(editor, start)
    with library_errors("The config's optimiser does not suit the new backbone", BY_HAND):
        dry_run.build_optimizer(editor.reread(), model)
