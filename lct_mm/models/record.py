"""What a checkpoint says about its model that the tensors' shapes cannot."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.logging import MMLogger
from torch import nn

from ..errors import InputError

#: The record's key in a checkpoint's ``meta``, and the newest format that we read and write.
KEY, FORMAT_VERSION = 'lct_mm', 1

#: Weights are useless under other values of these, though every tensor would fit.
BINDING = ('num_heads', 'activation', 'ffn_dilation')
#: Weights carry over to other values of these, but score differently until they are tuned.
ADJUSTABLE = ('attention', 'window_sizes', 'output_stride', 'assignment')


def describe(model: nn.Module) -> dict[str, Any]:
    """The record of a whole model, in plain types."""
    return {
        'format_version': FORMAT_VERSION,
        'backbone': getattr(getattr(model, 'backbone', None), 'settings', None),
        'normalization': _normalization(model),
        'anchor_sizes': _anchor_sizes(model),
    }


def recorded(checkpoint: Mapping[str, Any], source: str | Path) -> dict[str, Any]:
    """A checkpoint's record. It is empty if another program wrote the file."""
    record = checkpoint.get('meta', {}).get(KEY, {})
    if record.get('format_version', FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(
            f'{source} has format {record["format_version"]}, and this lct_mm reads up to '
            f'{FORMAT_VERSION}. Upgrade lct_mm.'
        )
    return record


def check_backbone(
    backbone: nn.Module | None, checkpoint: Mapping[str, Any], source: str | Path, as_is: bool
) -> None:
    """Refuse settings that spoil the weights. If they are used ``as_is``, warn of the others."""
    theirs = recorded(checkpoint, source).get('backbone')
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
    theirs, ours = recorded(checkpoint, source).get('normalization'), _normalization(model)
    if theirs and theirs != ours:
        raise InputError(
            f'{source} expects its input normalised as {theirs}, and the config has {ours}. '
            'Make model.data_preprocessor match.'
        )


def check_anchors(model: nn.Module, checkpoint: Mapping[str, Any], source: str | Path) -> None:
    theirs, ours = recorded(checkpoint, source).get('anchor_sizes'), _anchor_sizes(model)
    if theirs and theirs != ours:
        raise InputError(
            f'{source} was trained with anchors of sizes {theirs}, and the config has {ours}. '
            'Use the config that was saved beside it.'
        )


def _anchor_sizes(model: nn.Module) -> list[float] | None:
    anchors = getattr(getattr(model, 'bbox_head', None), 'prior_generator', None)
    return [float(size) for size in getattr(anchors, 'base_sizes', ())] or None


def _normalization(model: nn.Module) -> dict[str, Any]:
    preprocessor = getattr(model, 'data_preprocessor', None)
    flags = ('to_rgb', '_channel_conversion', 'channel_conversion')  # one name in each library
    found: dict[str, Any] = {'rgb': any(getattr(preprocessor, flag, False) for flag in flags)}
    for name in ('mean', 'std'):
        values = getattr(preprocessor, name, None)
        found[name] = None if values is None else [round(v, 3) for v in values.flatten().tolist()]
    return found
