"""What a checkpoint says about its model that the tensors' shapes cannot."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.logging import MMLogger
from torch import nn

from ..common.errors import MALFORMED, InputError, as_input_error
from ..upstream.load_state_dict import KEY
from ..upstream.preprocessors import converts_to_rgb

#: The newest format that we read and write. It stands in a checkpoint's ``meta[KEY]``.
FORMAT_VERSION = 2

#: Weights are useless under other values of these, though every tensor would fit.
BINDING = ('num_heads', 'activation', 'ffn_dilation')
#: Weights carry over to other values of these, but score differently until they are tuned.
ADJUSTABLE = ('attention', 'window_sizes', 'output_stride', 'assignment')


#: The types of the metadata's fields. Each field may also be missing.
FIELD_TYPES: dict[str, Any] = {
    'format_version': int,
    'spec': dict | None,
    'scores': dict,
    'trained_on': str,
    'backbone': dict | None,
    'normalization': dict | None,
    'anchor_sizes': list | None,
}


def describe_model(model: nn.Module) -> dict[str, Any]:
    """The metadata of a whole model, in plain types."""
    return {
        'format_version': FORMAT_VERSION,
        'backbone': getattr(getattr(model, 'backbone', None), 'settings', None),
        'normalization': normalization(model),
        'anchor_sizes': _anchor_sizes(model),
    }


def check_meta(checkpoint: Mapping[str, Any], source: str | Path) -> None:
    """Refuse a checkpoint whose ``meta`` has another structure than the readers below expect."""
    with as_input_error(MALFORMED, f'The metadata of {source} is damaged', 'Copy the file again.'):
        metadata = read_metadata(checkpoint, source)
        for name, expected in FIELD_TYPES.items():
            if name in metadata and not isinstance(metadata[name], expected):
                raise TypeError(f'{name} has the wrong type')
        if not isinstance(dataset_meta(checkpoint).get('classes') or (), Collection):
            raise TypeError('the classes are not a list')


def read_metadata(checkpoint: Mapping[str, Any], source: str | Path) -> dict[str, Any]:
    """A checkpoint's metadata. It is empty if another program wrote the file."""
    metadata = checkpoint.get('meta', {}).get(KEY, {})
    if metadata.get('format_version', FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(
            f'{source} has format {metadata["format_version"]}, and this lct_mm reads up to '
            f'{FORMAT_VERSION}. Upgrade lct_mm.'
        )
    return metadata


def check_backbone(
    backbone: nn.Module | None, checkpoint: Mapping[str, Any], source: str | Path, as_is: bool
) -> None:
    """Refuse settings that spoil the weights. If they are used ``as_is``, warn of the others."""
    theirs = read_metadata(checkpoint, source).get('backbone')
    ours = getattr(backbone, 'settings', None)
    if not theirs or not ours:
        return
    for name in (*BINDING, *ADJUSTABLE):
        if name not in theirs or name not in ours or theirs[name] == ours[name]:
            continue
        change = (
            f'{source} was trained with {name} {theirs[name]}, and the config has {ours[name]}.'
        )
        if name in BINDING:
            raise InputError(f'{change} Make the config match.')
        if as_is:
            MMLogger.get_current_instance().warning(f'{change} The results may differ.')


def check_normalization(
    model: nn.Module, checkpoint: Mapping[str, Any], source: str | Path
) -> None:
    theirs, ours = read_metadata(checkpoint, source).get('normalization'), normalization(model)
    if theirs and theirs != ours:
        raise InputError(
            f'{source} expects its input normalised as {theirs}, and the config has {ours}. '
            'Make model.data_preprocessor match.'
        )


def check_anchors(model: nn.Module, checkpoint: Mapping[str, Any], source: str | Path) -> None:
    theirs, ours = read_metadata(checkpoint, source).get('anchor_sizes'), _anchor_sizes(model)
    if theirs and theirs != ours:
        raise InputError(
            f'{source} was trained with anchors of sizes {theirs}, and the config has {ours}. '
            'Use the config that was saved beside it, or give its work directory alone.'
        )


def _anchor_sizes(model: nn.Module) -> list[float] | None:
    anchors = getattr(getattr(model, 'bbox_head', None), 'prior_generator', None)
    return np.ravel(getattr(anchors, 'base_sizes', ())).astype(float).tolist() or None


def normalization(model: nn.Module) -> dict[str, Any]:
    preprocessor = getattr(model, 'data_preprocessor', None)
    found: dict[str, Any] = {'rgb': converts_to_rgb(preprocessor)}
    for name in ('mean', 'std'):
        values = getattr(preprocessor, name, None)
        found[name] = None if values is None else [round(v, 3) for v in values.flatten().tolist()]
    return found


def dataset_meta(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """The ``classes`` and ``palette`` that a checkpoint was trained on, as far as it tells."""
    return checkpoint.get('meta', {}).get('dataset_meta') or {}


def remove_config_text(checkpoint: dict[str, Any]) -> None:
    """mmengine stores the config as Python, and its tools run what they find there."""
    for name in ('cfg', 'config'):
        checkpoint.get('meta', {}).pop(name, None)
    checkpoint.get('message_hub', {}).get('runtime_info', {}).pop('cfg', None)
