"""Puts one of our backbones into any mmpretrain, mmdet or mmseg config."""

from pathlib import Path

from mmengine import Config
from mmengine.registry import init_default_scope
from torch import nn

from ...checkpoints.io import read_checkpoint
from ...checkpoints.loading import load_backbone
from ...checkpoints.metadata import read_metadata
from ...common.backbone_names import BACKBONES, PEERS, TIMM_PREFIX
from ...common.errors import library_errors
from ...common.files import check_output_path
from ...configuration.building import build_inference_model
from ...configuration.editor import Change, ConfigEditor
from ...configuration.reading import paper_config
from ...configuration.start import Start, apply_weights, choose_start
from ...models import arguments
from ...tasks import get_task
from .. import dry_run
from ..runtime import add_runtime_settings
from . import channels, initialization, optimizer, shapes, suitability
from .stages import backbone_config

MANUAL_SWAP_HINT = 'See docs/adapt.md for swapping it by hand.'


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
    """Write a config that inherits from ``config`` and uses another backbone.

    This is ``lct-mm adapt``. The new backbone's feature maps keep the old strides, and the necks,
    heads, input normalisation and optimiser are updated to match. The file is written only after
    the new model has been built and has run on a dummy image. docs/adapt.md lists the changes.

    Args:
        config: The base config: a path, a shipped config's name, or a library's config, such as
            ``'mmdet::retinanet/retinanet_r50_fpn_1x_coco.py'``.
        backbone: The new backbone's name, such as ``'lct_base'``, ``'focus_lct_tiny'`` or
            ``'timm:resnet18'``.
        out: The ``.py`` file to write.
        pretrained: A checkpoint for the new backbone, instead of its ImageNet weights. It may come
            from a model of any task.
        from_scratch: Start the new backbone from random weights.
        keep_optimizer: Keep the config's optimiser and learning rate, instead of using the
            paper's AdamW.
        overwrite: Replace ``out`` if it exists.

    Returns:
        The changes, in the order in which they were made. Each has the setting's ``path``, its
        ``old`` and ``new`` values and a ``reason``, and prints as the command shows it.

    Raises:
        InputError: If the backbone cannot be swapped, the new model does not run, or ``out``
            exists and ``overwrite`` is False.

    Example:
        >>> base = 'mmpretrain::resnet/resnet50_8xb32_in1k.py'
        >>> for change in lct_mm.adapt_config(base, 'lct_small', 'my_config.py'):
        ...     print(change)
    """
    out = Path(out)
    check_output_path(out, ('.py',), overwrite)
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
    """Swap a config's backbone in memory, and check that the model runs and its weights load.

    The arguments are those of :func:`adapt_config`, but ``config`` may also be a ``Config``.

    Returns:
        An editor that holds the new config and the list of changes.
    """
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
    """Put the backbone into the config, with its weights, normalisation and matching channels.

    Args:
        editor: The editor of the config.
        backbone: The new backbone's name.
        start: The starting weights, from ``choose_start``.

    Returns:
        The shapes of the old backbone's outputs.
    """
    if not backbone.startswith(TIMM_PREFIX):
        arguments.one_of('The backbone', backbone, [*BACKBONES, *PEERS])
    paper_model = paper_config(get_task(editor.cfg)).model
    init_default_scope(editor.cfg.default_scope)

    suitability.check_model(editor.cfg.model)
    old_cfg = shapes.without_weights(editor.cfg.model.backbone)
    with library_errors("The config's own backbone cannot be measured", MANUAL_SWAP_HINT):
        old_backbone = shapes.build_on_meta_device(old_cfg)
        suitability.check_not_plain_vit(old_cfg, old_backbone)
        old_maps = shapes.backbone_outputs(old_cfg, old_backbone)
    if not old_maps:
        raise suitability.backbone_is_method_error(old_cfg, 'does not return a sequence of maps')

    new_cfg = backbone_config(backbone, old_cfg, old_maps, paper_model.backbone)
    weights = start.weights
    pretrained = bool(weights)
    metadata = read_metadata(read_checkpoint(weights), weights) if weights else {}
    new_cfg |= initialization.inherited_settings(old_cfg, old_backbone, new_cfg['type'], pretrained)
    cfg_to_measure = shapes.without_weights(new_cfg)
    new_backbone = shapes.build_on_meta_device(cfg_to_measure)
    new_maps = shapes.backbone_outputs(cfg_to_measure, new_backbone) or []

    add_runtime_settings(editor)
    initialization.remove_old_weights(editor)
    initialization.replace_compiled_norms(editor)
    strides = tuple(feature_map.stride for feature_map in new_maps)
    reason = f'its maps have the strides that the old ones had, {strides}'
    if not pretrained:
        reason += '; it starts random, and is not frozen'
    editor.set(('model', 'backbone'), new_cfg, reason)
    apply_weights(editor, start)
    with library_errors("The config's neck cannot be measured", MANUAL_SWAP_HINT):
        channels.update_channels(editor, old_maps, new_maps)
    if backbone not in BACKBONES:
        channels.use_plain_pooling_neck(editor, new_maps[-1])
    initialization.set_normalization(
        editor, paper_model.data_preprocessor, metadata.get('normalization'), pretrained
    )
    return old_maps


def dry_run_model(editor: ConfigEditor) -> tuple[nn.Module, int]:
    """Build the model from the config as it will be written, and run it on a dummy image.

    Returns:
        The model, and the side of the image on which it ran.
    """
    with library_errors('The swapped model does not run', MANUAL_SWAP_HINT):
        model = build_inference_model(dry_run.reduce_for_dry_run(editor.reread()))
        return model, dry_run.predict(editor.cfg, model)


def swap_optimizer(editor: ConfigEditor, model: nn.Module, start: Start, keep: bool) -> None:
    """Adapt the optimiser to the new backbone in ``model``, and check that it builds.

    The per-parameter rules are always rewritten. Unless ``keep`` is True, the optimiser is also
    replaced by the paper's AdamW, at the learning rate of ``start``.
    """
    if not editor.get(optimizer.WRAPPER):  # A config that only tests has no optimiser.
        return
    optimizer.rewrite_paramwise_rules(editor, model, bool(start.weights))
    if not keep:
        optimizer.use_adamw(editor, start)
    with library_errors("The config's optimiser does not suit the new backbone", MANUAL_SWAP_HINT):
        dry_run.check_optimizer_builds(editor.reread(), model)
