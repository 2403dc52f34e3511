"""Records and checks the facts about a model that the shapes of its tensors do not show."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.logging import MMLogger
from torch import nn

from ..common.errors import MALFORMED_CONTENT_ERRORS, InputError, as_input_error
from ..upstream.load_state_dict import KEY
from ..upstream.preprocessors import converts_to_rgb

#: The newest checkpoint format that we read and write. It is stored in ``meta[KEY]``.
FORMAT_VERSION = 2

#: The backbone settings that must match the checkpoint's. With other values every tensor would
#: still fit, but the weights would be useless.
REQUIRED_SETTINGS = ('num_heads', 'activation', 'ffn_dilation')
#: The backbone settings that may differ. The weights then score differently until fine-tuned.
ADJUSTABLE_SETTINGS = ('attention', 'window_sizes', 'output_stride', 'assignment')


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
    """Return the metadata to save with a model: backbone settings, normalisation and anchors."""
    return {
        'format_version': FORMAT_VERSION,
        'backbone': getattr(getattr(model, 'backbone', None), 'settings', None),
        'normalization': normalization(model),
        'anchor_sizes': _anchor_sizes(model),
    }


def check_meta(checkpoint: Mapping[str, Any], source: str | Path) -> None:
    """Raise if a checkpoint's metadata has a newer format, or a field of the wrong type."""
    with as_input_error(
        MALFORMED_CONTENT_ERRORS, f'The metadata of {source} is damaged', 'Copy the file again.'
    ):
        metadata = read_metadata(checkpoint, source)
        for name, expected in FIELD_TYPES.items():
            if name in metadata and not isinstance(metadata[name], expected):
                raise TypeError(f'{name} has the wrong type')
        if not isinstance(dataset_meta(checkpoint).get('classes') or (), Collection):
            raise TypeError('the classes are not a list')


def read_metadata(checkpoint: Mapping[str, Any], source: str | Path) -> dict[str, Any]:
    """Return this package's metadata in a checkpoint, which is empty if another program wrote it.

    Raises an error, which names ``source``, if the format is newer than this release can read.
    """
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
    """Compare a backbone's settings with those that the checkpoint was trained with.

    A difference in ``REQUIRED_SETTINGS`` raises an error.

    Args:
        backbone: The backbone. It is checked only if it and the checkpoint both have settings.
        checkpoint: The checkpoint.
        source: The checkpoint's name in messages.
        as_is: Whether the weights will be used without fine-tuning. A difference in
            ``ADJUSTABLE_SETTINGS`` then gives a warning.
    """
    recorded = read_metadata(checkpoint, source).get('backbone')
    current = getattr(backbone, 'settings', None)
    if not recorded or not current:
        return
    for name in (*REQUIRED_SETTINGS, *ADJUSTABLE_SETTINGS):
        if name not in recorded or name not in current or recorded[name] == current[name]:
            continue
        change = (
            f'{source} was trained with {name} {recorded[name]}, '
            f'and the config has {current[name]}.'
        )
        if name in REQUIRED_SETTINGS:
            raise InputError(f'{change} Make the config match.')
        if as_is:
            MMLogger.get_current_instance().warning(f'{change} The results may differ.')


def check_normalization(
    model: nn.Module, checkpoint: Mapping[str, Any], source: str | Path
) -> None:
    """Raise if the checkpoint records another input normalisation than the model has."""
    recorded = read_metadata(checkpoint, source).get('normalization')
    current = normalization(model)
    if recorded and recorded != current:
        raise InputError(
            f'{source} expects its input normalised as {recorded}, and the config has {current}. '
            'Make model.data_preprocessor match.'
        )


def check_anchors(model: nn.Module, checkpoint: Mapping[str, Any], source: str | Path) -> None:
    """Raise if the checkpoint records other anchor sizes than the model has."""
    recorded = read_metadata(checkpoint, source).get('anchor_sizes')
    current = _anchor_sizes(model)
    if recorded and recorded != current:
        raise InputError(
            f'{source} was trained with anchors of sizes {recorded}, and the config has {current}. '
            'Use the config that was saved beside it, or give its work directory alone.'
        )


def _anchor_sizes(model: nn.Module) -> list[float] | None:
    """Return the base sizes of a detector's anchors, or None for a model that has none."""
    anchors = getattr(getattr(model, 'bbox_head', None), 'prior_generator', None)
    return np.ravel(getattr(anchors, 'base_sizes', ())).astype(float).tolist() or None


def normalization(model: nn.Module) -> dict[str, Any]:
    """Return how the model's data preprocessor normalises its input.

    ``rgb`` says whether it converts BGR to RGB. ``mean`` and ``std`` are lists that are rounded to
    three decimals, or None if it does not normalise.
    """
    preprocessor = getattr(model, 'data_preprocessor', None)
    settings: dict[str, Any] = {'rgb': converts_to_rgb(preprocessor)}
    for name in ('mean', 'std'):
        tensor = getattr(preprocessor, name, None)
        if tensor is None:
            settings[name] = None
        else:
            settings[name] = [round(value, 3) for value in tensor.flatten().tolist()]
    return settings


def dataset_meta(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """Return the ``classes`` and ``palette`` that a checkpoint records, or an empty dict."""
    return checkpoint.get('meta', {}).get('dataset_meta') or {}


def remove_config_text(checkpoint: dict[str, Any]) -> None:
    """Remove the config's text from a checkpoint, in place.

    mmengine stores the config as Python source, and its tools execute the source that they find.
    """
    for name in ('cfg', 'config'):
        checkpoint.get('meta', {}).pop(name, None)
    checkpoint.get('message_hub', {}).get('runtime_info', {}).pop('cfg', None)
