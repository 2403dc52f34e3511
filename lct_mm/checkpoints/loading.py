"""Loads a checkpoint into a module, and raises an error on a mismatch where mmengine only warns."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from ..common.errors import InputError, abbreviate
from . import metadata

State = dict[str, Tensor]


def load_model(model: nn.Module, checkpoint: dict[str, Any], source: str | Path) -> None:
    """Load a checkpoint of exactly this model. Raise, and load nothing, if it does not fit.

    Besides the tensors, the backbone's settings, the input normalisation and the anchor sizes are
    compared with those that the checkpoint records. ``source`` names the checkpoint in messages.
    """
    state = _convert_state(model, checkpoint['state_dict'], source)
    # The config sets the normalisation, so the copy that some checkpoints hold is not a mismatch.
    if problem := _describe_mismatch(model, state, ignored=('data_preprocessor.',)):
        raise InputError(
            f"{source} does not fit the config's model: {problem}. "
            'Use the config that it was trained with, or give the checkpoint alone.'
        )
    metadata.check_backbone(getattr(model, 'backbone', None), checkpoint, source, as_is=True)
    metadata.check_normalization(model, checkpoint, source)
    metadata.check_anchors(model, checkpoint, source)
    _load_matching(model, state)


def load_backbone(
    backbone: nn.Module, checkpoint: dict[str, Any], source: str | Path, prefix: str | None = None
) -> int:
    """Load every tensor of a backbone. Raise, and load nothing, if the checkpoint does not fit.

    Args:
        backbone: The backbone to load into.
        checkpoint: A checkpoint of the backbone alone, or of a whole model.
        source: The checkpoint's name in messages.
        prefix: The prefix of the backbone's keys in the checkpoint. By default it is
            ``'backbone.'`` if any key starts with that.

    Returns:
        The number of tensors that were loaded.
    """
    state = checkpoint['state_dict']
    if prefix:
        state = _strip_prefix(prefix.removeprefix('module.').rstrip('.') + '.', state)
        if not state:
            raise InputError(f'{source} has nothing under {prefix!r}. Leave the prefix out.')
    else:
        state = _strip_prefix('backbone.', state) or state
    state = _convert_state(backbone, state, source) | _adapt_stem_weight(backbone, state)
    unbuilt_prefixes = getattr(backbone, 'unbuilt_prefixes', ())
    if problem := _describe_mismatch(backbone, state, ignored=unbuilt_prefixes):
        raise InputError(
            f'{source} does not fit this {type(backbone).__name__}: {problem}. '
            'Give a checkpoint of the same backbone and size (arch).'
        )
    metadata.check_backbone(backbone, checkpoint, source, as_is=False)
    return _load_matching(backbone, state)


def load_for_fine_tuning(model: nn.Module, checkpoint: dict[str, Any], source: str | Path) -> str:
    """Load the whole backbone for fine-tuning, and each other tensor whose name and shape fit.

    Returns:
        A sentence for the log, which says how much of each part of the model was loaded.
    """
    backbone = model.get_submodule('backbone')
    state = checkpoint['state_dict']
    # With another number of input channels, the checkpoint's normalisation cannot apply.
    if not _adapt_stem_weight(backbone, _strip_prefix('backbone.', state)):
        metadata.check_normalization(model, checkpoint, source)
    count = load_backbone(backbone, checkpoint, source)
    report = [f'Loaded the whole backbone ({count} tensors) from {source}']
    for name, part in model.named_children():
        if name == 'backbone':
            continue
        total = len(part.state_dict())
        if not total:
            continue
        loaded = _load_matching(part, _strip_prefix(f'{name}.', state))
        if loaded == 0:
            report.append(f'{name}: new')
        elif loaded == total:
            report.append(f'{name}: loaded')
        else:
            report.append(f'{name}: {loaded} of {total} tensors loaded')
    return '; '.join(report) + '.'


def _adapt_stem_weight(backbone: nn.Module, state: State) -> State:
    """Fit the weight of a first convolution that was trained on RGB to other input channels.

    A single channel gets the sum of the three colours' weights. Several channels get the three in
    turn, scaled so that a grey image gives about the same output as before.

    Returns:
        A state dict with only the new weight, or an empty one if no change is needed.
    """
    for name, conv in backbone.named_modules():
        if not isinstance(conv, nn.Conv2d):
            continue
        key = f'{name}.weight'
        weight = state.get(key)
        channels = conv.in_channels
        if not isinstance(weight, Tensor) or weight.shape[1:2] != (3,) or channels == 3:
            break
        if channels == 1:
            return {key: weight.float().sum(dim=1, keepdim=True)}
        colours = [channel % 3 for channel in range(channels)]
        return {key: weight.float()[:, colours] * 3 / channels}
    return {}


def _convert_state(module: nn.Module, state: State, source: str | Path) -> State:
    """Return ``state`` with the tensors that each layer's ``convert_state`` adds or replaces."""
    for name, layer in module.named_modules():
        if convert := getattr(layer, 'convert_state', None):
            state = state | convert(state, f'{name}.' if name else '', source)
    return state


def _describe_mismatch(module: nn.Module, state: State, ignored: tuple[str, ...]) -> str | None:
    """Return a phrase on how ``state`` differs from the module's state dict, or None if it fits.

    Extra keys are allowed if they start with one of the ``ignored`` prefixes.
    """
    expected = module.state_dict()
    if expected.keys().isdisjoint(state):
        return f'it is another kind of model, with tensors such as {next(iter(state))}'
    wrong = [key for key in expected if key in state and not _same_shape(state[key], expected[key])]
    if wrong:
        given = tuple(getattr(state[wrong[0]], 'shape', ()))
        wanted = tuple(getattr(expected[wrong[0]], 'shape', ()))
        return f'{len(wrong)} tensors differ in shape, such as {wrong[0]}: {given}, not {wanted}'
    missing = [
        key for key in expected if key not in state and not key.endswith('num_batches_tracked')
    ]
    if missing:
        return f'it lacks {abbreviate(missing, 1)}'
    if extra := [key for key in state if key not in expected and not key.startswith(ignored)]:
        return f'it also holds {abbreviate(extra, 1)}'
    return None


def _load_matching(module: nn.Module, state: State) -> int:
    """Load the tensors whose name and shape match the module's, and return their number."""
    # The module's own state dict is updated and loaded, because it carries the layers' versions.
    current = module.state_dict()
    matching = {key: state[key] for key in current if _same_shape(state.get(key), current[key])}
    current.update(matching)
    module.load_state_dict(current)
    return len(matching)


def _same_shape(given: object, wanted: Tensor) -> bool:
    """Return True if ``given`` is a tensor with the shape of ``wanted``."""
    return isinstance(given, Tensor) and given.shape == wanted.shape


def _strip_prefix(prefix: str, state: State) -> State:
    """Return only the entries whose key starts with ``prefix``, with that prefix removed."""
    return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}
