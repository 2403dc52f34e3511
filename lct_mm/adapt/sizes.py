"""Changes the size of a model's input, with all that is tied to it."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..engine.config import walk
from ..engine.fit import model_of
from ..engine.samples import input_channels
from ..errors import InputError, blame
from .draft import Draft

#: The settings, of transforms and preprocessors, that are lengths in pixels.
LENGTHS = ('scale', 'scales', 'img_scale', 'crop_size', 'size', 'random_size_range')
#: These scale too, but do not tell the input's size.
MARGINS = ('border',)
ANCHORS = ('model', 'bbox_head', 'anchor_generator')


def training_side(train_dataloader: Mapping) -> int:
    """The short side of what the model trains on: the last length that the pipeline names."""
    lengths = [node[key] for node in walk(train_dataloader) for key in LENGTHS if node.get(key)]
    if not (lengths := [each for each in lengths if _is_length(each)]):
        raise InputError("The config's training pipeline sets no size. Add a Resize to it.")
    last = lengths[-1]
    sizes = last if isinstance(last, Sequence) and isinstance(last[0], Sequence) else [last]
    return max(min(size) if isinstance(size, Sequence) else size for size in sizes)


def rescaled(part: Any, ratio: float) -> Any:
    """A copy of a pipeline or preprocessor, with each length multiplied."""
    part = copy.deepcopy(part)
    for node in {id(each): each for each in walk(part)}.values():
        keys = (key for key in (*LENGTHS, *MARGINS) if _is_length(node.get(key)))
        node.update({key: _times(node[key], ratio) for key in keys})
    return part


def rescale_model(draft: Draft, ratio: float, side: int) -> None:
    """Scale what lies outside the datasets. Anchors other than SSD's follow their strides."""
    reason = f'for images of {side} pixels'
    for part in ('data_preprocessor', 'test_cfg'):
        for path, node in list(draft.nodes(('model', part))):
            for key in (*LENGTHS, 'stride'):
                if _is_length(node.get(key)):
                    draft.set((*path, key), _times(node[key], ratio), reason)
    for path, hook in list(draft.nodes(('custom_hooks',))):
        if pipeline := hook.get('switch_pipeline'):
            draft.set((*path, 'switch_pipeline'), rescaled(pipeline, ratio), reason)
    anchors = draft.get(ANCHORS, {})
    if ratio == 1 or 'SSD' not in anchors.get('type', ''):
        return
    if not anchors.get('min_sizes'):
        raise InputError(
            "This SSD's anchors exist for one input size only. Give its anchor_generator "
            'min_sizes and max_sizes, or keep the size.'
        )
    for key in ('min_sizes', 'max_sizes'):
        draft.set((*ANCHORS, key), _times(anchors[key], ratio), reason)
    model: Any = model_of(draft.reread() if draft.variables else draft.cfg)
    with (
        blame(f'The model does not run at {side} pixels', 'Choose a larger size.'),
        torch.no_grad(),
    ):
        maps = model.extract_feat(torch.zeros(1, input_channels(model), side, side))
    strides = [round(side / each.shape[-1]) for each in maps]
    draft.set((*ANCHORS, 'strides'), strides, 'so that the anchors span each map')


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
