"""Changes the size of a model's input, with all that is tied to it."""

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
from ..tasks import DETECTION
from .building import build_inference_model
from .dummy_data import input_channels
from .editor import ConfigEditor

#: The settings, of transforms and preprocessors, that are lengths in pixels.
LENGTHS = ('scale', 'scales', 'img_scale', 'crop_size', 'size', 'random_size_range')
#: These scale too, but do not tell the input's size.
MARGINS = ('border',)
#: The stride of the finest map from which a two-stage DETR picks its queries.
FINEST_STRIDE = 8

ANCHORS = ('model', 'bbox_head', 'anchor_generator')


def input_side(part: Any) -> int | None:
    """The short side of what a data loader or pipeline yields: the last length that it names."""
    lengths = [node[key] for node in walk(part) for key in LENGTHS if _is_length(node.get(key))]
    if not lengths:
        return None
    last = lengths[-1]
    sizes = last if isinstance(last, Sequence) and isinstance(last[0], Sequence) else [last]
    return max(min(size) if isinstance(size, Sequence) else size for size in sizes)


def training_side(cfg: Config) -> int:
    if not (side := input_side(cfg.get('train_dataloader'))):
        raise InputError("The config's training pipeline sets no size. Add a Resize to it.")
    return side


def test_ratio(cfg: Config, side: int, old_side: int) -> float:
    """Return the factor for the test pipeline, when the training side changes to ``side``.

    A detector is tested at that side, also if it was tested on less than its mosaics' size.
    The other tasks keep the ratio of their test size to their training crop.
    """
    if cfg.get('default_scope') == DETECTION.library:
        loader = cfg.get('val_dataloader') or cfg.get('test_dataloader')
        old_side = input_side(loader) or old_side
    return side / old_side


def smallest_side(cfg: Config) -> int:
    """Return the smallest training side at which a two-stage DETR has a token for each query."""
    if not (cfg.model.get('as_two_stage') and (loader := cfg.get('train_dataloader'))):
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
    if (smallest := smallest_side(cfg)) and side < min(smallest, training_side(cfg)):
        raise InputError(
            f'At {side} pixels this model would have fewer tokens than queries. Give an '
            f'--image-size of at least {smallest}, or lower model.num_queries.'
        )


def rescaled(part: Any, ratio: float) -> Any:
    """A copy of a pipeline or preprocessor, with each length multiplied."""
    part = copy.deepcopy(part)
    for node in {id(each): each for each in walk(part)}.values():
        keys = (key for key in (*LENGTHS, *MARGINS) if _is_length(node.get(key)))
        node.update({key: _times(node[key], ratio) for key in keys})
    return part


def rescale_model(editor: ConfigEditor, ratio: float, side: int, trained: bool = False) -> None:
    """Scale what lies outside the datasets. Anchors other than SSD's follow their strides."""
    reason = f'for images of {side} pixels'
    for part in ('data_preprocessor', 'test_cfg'):
        for path, node in list(editor.nodes(('model', part))):
            for key in (*LENGTHS, 'stride'):
                if _is_length(node.get(key)):
                    editor.set((*path, key), _times(node[key], ratio), reason)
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
    ratios = np.full(len(anchors['max_sizes']) + 1, ratio)
    if not editor.get(('shrink_anchors',), True):
        # The smallest keep their size, and the largest grow to reach across the image.
        ratios = np.geomspace(1, max(1, side / anchors['max_sizes'][-1]), len(ratios))
    for key, own in () if trained else (('min_sizes', ratios[:-1]), ('max_sizes', ratios[1:])):
        editor.set(
            (*ANCHORS, key), type(anchors[key])(map(_times, anchors[key], own.tolist())), reason
        )
    model: Any = build_inference_model(editor.reread() if editor.variables else editor.cfg)
    with (
        library_errors(f'The model does not run at {side} pixels', 'Choose a larger size.'),
        torch.no_grad(),
    ):
        maps = model.extract_feat(torch.zeros(1, input_channels(model), side, side))
    strides = [round(side / each.shape[-1]) for each in maps]
    editor.set((*ANCHORS, 'strides'), strides, 'so that the anchors span each map')


def _is_length(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_is_length, value))
    return type(value) is int


def _times(value: Any, ratio: float) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_times(each, ratio) for each in value)
    if value in (0, -1):  # -1 stands for "keep the ratio"
        return value
    return round(value * ratio) or 1


def set_image_size(
    editor: ConfigEditor, side: int, old_side: int | None = None, trained: bool = False
) -> None:
    """Scale every pipeline, and the model. A ``trained`` SSD keeps the sizes of its anchors."""
    old_side = old_side or training_side(editor.cfg)
    check_side(editor.cfg, side)
    ratio, for_tests = side / old_side, test_ratio(editor.cfg, side, old_side)
    for split in SPLITS:
        for path, node in list(editor.nodes((f'{split}_dataloader', 'dataset'))):
            if 'pipeline' in node:
                pipeline = rescaled(node['pipeline'], ratio if split == 'train' else for_tests)
                editor.set((*path, 'pipeline'), pipeline, f'for images of {side} pixels')
    with silence():
        rescale_model(editor, ratio, side, trained)
