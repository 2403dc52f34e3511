"""Changes a config's input size, together with every setting that depends on it."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine import Config

from ..common.config_tree import SPLITS, walk
from ..common.console import silence
from ..common.errors import InputError, library_errors
from ..tasks import TASKS
from .building import build_inference_model
from .dummy_data import input_channels
from .editor import ConfigEditor

#: The settings of transforms and preprocessors that give an image size in pixels.
SIZE_KEYS = ('scale', 'scales', 'img_scale', 'crop_size', 'size', 'random_size_range')
#: The settings in pixels that scale with the image, but do not give its size.
MARGIN_KEYS = ('border',)
#: The stride of the finest map from which a two-stage DETR picks its queries.
FINEST_STRIDE = 8

ANCHORS = ('model', 'bbox_head', 'anchor_generator')


def input_side(part: Any) -> int | None:
    """Return the short side of the images that a data loader's or pipeline's config yields.

    It is read from the last size that the config states, and from the largest choice if that is
    a list of sizes. Returns None if the config states no size.
    """
    stated = [node[key] for node in walk(part) for key in SIZE_KEYS if _is_length(node.get(key))]
    if not stated:
        return None
    last = stated[-1]
    is_list_of_sizes = isinstance(last, Sequence) and isinstance(last[0], Sequence)
    sizes = last if is_list_of_sizes else [last]
    return max(min(size) if isinstance(size, Sequence) else size for size in sizes)


def training_side(cfg: Config) -> int:
    """Return the short side of the config's training input. Raise if the pipeline sets none."""
    if not (side := input_side(cfg.get('train_dataloader'))):
        raise InputError("The config's training pipeline sets no size. Add a Resize to it.")
    return side


def test_ratio(cfg: Config, side: int, old_side: int) -> float:
    """Return the factor for the test pipeline's sizes, when training changes to ``side`` pixels.

    A detector is tested at ``side``, even if its old test size was smaller than its training
    mosaics. The other tasks keep the ratio of their test size to their training crop.
    """
    task = TASKS.get(cfg.get('default_scope'))
    if task and task.tests_at_training_side:
        loader = cfg.get('val_dataloader') or cfg.get('test_dataloader')
        old_side = input_side(loader) or old_side
    return side / old_side


def smallest_side(cfg: Config) -> int:
    """Return the smallest training side at which a two-stage DETR has a token for each query.

    The side is a multiple of 32, and allows for the smallest of the random resizes. It is 0 for any
    other model.
    """
    loader = cfg.get('train_dataloader')
    if not (cfg.model.get('as_two_stage') and loader):
        return 0
    scales = [
        node.get('scales') or [node['scale']]
        for node in walk(loader)
        if 'Resize' in str(node.get('type'))
    ]
    shortest = min((min(np.ravel(scale)) for scale in scales), default=training_side(cfg))
    needed = FINEST_STRIDE * math.sqrt(cfg.model.num_queries)
    return 32 * math.ceil(needed * training_side(cfg) / shortest / 32)


def check_side(cfg: Config, side: int) -> None:
    """Raise if ``side`` is too small for a two-stage DETR. The config's own side is allowed."""
    smallest = smallest_side(cfg)
    if smallest and side < min(smallest, training_side(cfg)):
        raise InputError(
            f'At {side} pixels this model would have fewer tokens than queries. Give an '
            f'--image-size of at least {smallest}, or lower model.num_queries.'
        )


def rescaled(part: Any, ratio: float) -> Any:
    """Return a copy of a pipeline or preprocessor with each size in pixels scaled by ``ratio``."""
    part = copy.deepcopy(part)
    # A dict may occur in several places, and must be scaled only once.
    distinct_nodes = {id(node): node for node in walk(part)}
    for node in distinct_nodes.values():
        for key in (*SIZE_KEYS, *MARGIN_KEYS):
            if _is_length(node.get(key)):
                node[key] = _scale_length(node[key], ratio)
    return part


def rescale_model(editor: ConfigEditor, ratio: float, side: int, trained: bool = False) -> None:
    """Scale the sizes outside the datasets: in the preprocessor, ``test_cfg``, hooks and anchors.

    Only SSD's anchors are scaled, because other anchors follow their strides.

    Args:
        editor: The editor of the config.
        ratio: The new training side divided by the old one.
        side: The new training side, in pixels.
        trained: Whether the model is already trained, so that its anchors must keep their sizes.
    """
    reason = f'for images of {side} pixels'
    for part in ('data_preprocessor', 'test_cfg'):
        for path, node in list(editor.nodes(('model', part))):
            for key in (*SIZE_KEYS, 'stride'):
                if _is_length(node.get(key)):
                    editor.set((*path, key), _scale_length(node[key], ratio), reason)
    for path, hook in list(editor.nodes(('custom_hooks',))):
        if pipeline := hook.get('switch_pipeline'):
            editor.set((*path, 'switch_pipeline'), rescaled(pipeline, ratio), reason)

    anchors = editor.get(ANCHORS, {})
    if ratio == 1 or 'SSD' not in anchors.get('type', ''):
        return
    if not anchors.get('min_sizes'):
        raise InputError(
            "This SSD's anchors exist for one input size only. Give its anchor_generator "
            'min_sizes and max_sizes, or keep the size.'
        )
    if not trained:
        _rescale_ssd_anchors(editor, ratio, side, reason)
    _measure_ssd_strides(editor, side)


def _rescale_ssd_anchors(editor: ConfigEditor, ratio: float, side: int, reason: str) -> None:
    """Scale SSD's ``min_sizes`` and ``max_sizes`` for an input of ``side`` pixels.

    All scale by ``ratio``, unless the config sets ``shrink_anchors = False``. Then the smallest
    anchors keep their size, and the largest grow if that is needed to reach across the image.
    """
    anchors = editor.get(ANCHORS)
    # Each level's sizes lie between two bounds, and neighbouring levels share a bound.
    bounds = len(anchors['max_sizes']) + 1
    if editor.get(('shrink_anchors',), True):
        factors = np.full(bounds, ratio).tolist()
    else:
        factors = np.geomspace(1, max(1, side / anchors['max_sizes'][-1]), bounds).tolist()
    for key, level_factors in (('min_sizes', factors[:-1]), ('max_sizes', factors[1:])):
        sizes = map(_scale_length, anchors[key], level_factors)
        editor.set((*ANCHORS, key), type(anchors[key])(sizes), reason)


def _measure_ssd_strides(editor: ConfigEditor, side: int) -> None:
    """Run the model at ``side`` pixels, and set the anchors' strides from its feature maps."""
    model: Any = build_inference_model(editor.reread() if editor.variables else editor.cfg)
    with (
        library_errors(f'The model does not run at {side} pixels', 'Choose a larger size.'),
        torch.no_grad(),
    ):
        maps = model.extract_feat(torch.zeros(1, input_channels(model), side, side))
    strides = [round(side / feature_map.shape[-1]) for feature_map in maps]
    editor.set((*ANCHORS, 'strides'), strides, 'so that the anchors span each map')


def _is_length(value: Any) -> bool:
    """Return True for an int, or for a non-empty list or tuple of ints, at any depth."""
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_is_length, value))
    return type(value) is int


def _scale_length(value: Any, ratio: float) -> Any:
    """Return a length, or nested lengths, multiplied by ``ratio`` and rounded, but never to 0."""
    if isinstance(value, list | tuple):
        return type(value)(_scale_length(length, ratio) for length in value)
    if value in (0, -1):  # These are kept. In a size, -1 means "keep the aspect ratio".
        return value
    return round(value * ratio) or 1


def set_image_size(
    editor: ConfigEditor, side: int, old_side: int | None = None, trained: bool = False
) -> None:
    """Change the config's input size, in every pipeline and in the model.

    Args:
        editor: The editor of the config.
        side: The new training side, in pixels.
        old_side: The current training side. By default it is read from the training pipeline.
        trained: Whether the model is already trained. An SSD then keeps the sizes of its anchors.
    """
    old_side = old_side or training_side(editor.cfg)
    check_side(editor.cfg, side)
    ratio = side / old_side
    eval_ratio = test_ratio(editor.cfg, side, old_side)
    for split in SPLITS:
        for path, node in list(editor.nodes((f'{split}_dataloader', 'dataset'))):
            if 'pipeline' in node:
                pipeline = rescaled(node['pipeline'], ratio if split == 'train' else eval_ratio)
                editor.set((*path, 'pipeline'), pipeline, f'for images of {side} pixels')
    with silence():
        rescale_model(editor, ratio, side, trained)
