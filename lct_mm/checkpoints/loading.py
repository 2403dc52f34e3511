"""Loads a checkpoint into a module, whole or not at all. mmengine would only warn."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from ..common.errors import InputError, abbreviate
from . import metadata

State = dict[str, Tensor]


def load_model(model: nn.Module, checkpoint: dict[str, Any], source: str | Path) -> None:
    """Load a checkpoint of exactly this model."""
    state = _converted(model, checkpoint['state_dict'], source)
    # The normalisation is the config's business, though some checkpoints carry a copy.
    if problem := _describe_mismatch(model, state, ignored=('data_preprocessor.',)):
        raise InputError(
            f"{source} does not fit the config's model: {problem}. "
            'Use the config that it was trained with, or give the checkpoint alone.'
        )
    metadata.check_backbone(getattr(model, 'backbone', None), checkpoint, source, as_is=True)
    metadata.check_normalization(model, checkpoint, source)
    metadata.check_anchors(model, checkpoint, source)
    _load(model, state)


def load_backbone(
    backbone: nn.Module, checkpoint: dict[str, Any], source: str | Path, prefix: str | None = None
) -> int:
    """Load all of a backbone, from its own checkpoint or a whole model's. Counts the tensors."""
    state = checkpoint['state_dict']
    if prefix:
        state = _under(prefix.removeprefix('module.').rstrip('.') + '.', state)
        if not state:
            raise InputError(f'{source} has nothing under {prefix!r}. Leave the prefix out.')
    else:
        state = _under('backbone.', state) or state
    state = _converted(backbone, state, source) | _adapted_stem(backbone, state)
    if problem := _describe_mismatch(
        backbone, state, ignored=getattr(backbone, 'unbuilt_prefixes', ())
    ):
        raise InputError(
            f'{source} does not fit this {type(backbone).__name__}: {problem}. '
            'Give a checkpoint of the same backbone and size (arch).'
        )
    metadata.check_backbone(backbone, checkpoint, source, as_is=False)
    return _load(backbone, state)


def transfer(model: nn.Module, checkpoint: dict[str, Any], source: str | Path) -> str:
    """Load the whole backbone and whatever else fits. Returns a sentence on what that was."""
    backbone = model.get_submodule('backbone')
    if not _adapted_stem(backbone, _under('backbone.', checkpoint['state_dict'])):
        metadata.check_normalization(model, checkpoint, source)
    count = load_backbone(backbone, checkpoint, source)
    report = [f'Loaded the whole backbone ({count} tensors) from {source}']
    for name, part in model.named_children():
        if name != 'backbone' and (total := len(part.state_dict())):
            loaded = _load(part, _under(f'{name}.', checkpoint['state_dict']))
            amount = {0: 'new', total: 'loaded'}.get(loaded, f'{loaded} of {total} tensors loaded')
            report.append(f'{name}: {amount}')
    return '; '.join(report) + '.'


def _adapted_stem(backbone: nn.Module, state: State) -> State:
    """Fit a first convolution that was trained on RGB to another number of input channels.

    One band gets the sum of the colours' weights. More bands get the three in turn, scaled so
    that a grey image gives about the same output as before.
    """
    for name, conv in backbone.named_modules():
        if not isinstance(conv, nn.Conv2d):
            continue
        weight, channels = state.get(key := f'{name}.weight'), conv.in_channels
        if not isinstance(weight, Tensor) or weight.shape[1:2] != (3,) or channels == 3:
            break
        if channels == 1:
            return {key: weight.float().sum(dim=1, keepdim=True)}
        return {key: weight.float()[:, [band % 3 for band in range(channels)]] * 3 / channels}
    return {}


def _converted(module: nn.Module, state: State, source: str | Path) -> State:
    """``state`` after each layer that has a ``convert_state`` has fitted its own tensors."""
    for name, layer in module.named_modules():
        if convert := getattr(layer, 'convert_state', None):
            state = state | convert(state, f'{name}.' if name else '', source)
    return state


def _describe_mismatch(module: nn.Module, state: State, ignored: tuple[str, ...]) -> str | None:
    """How ``state`` differs from the module's, if it does."""
    own = module.state_dict()
    if own.keys().isdisjoint(state):
        return f'it is another kind of model, with tensors such as {next(iter(state))}'
    if wrong := [key for key in own if key in state and not _same_shape(state[key], own[key])]:
        given, wanted = (tuple(getattr(each[wrong[0]], 'shape', ())) for each in (state, own))
        return f'{len(wrong)} tensors differ in shape, such as {wrong[0]}: {given}, not {wanted}'
    if missing := [k for k in own if k not in state and not k.endswith('num_batches_tracked')]:
        return f'it lacks {abbreviate(missing, 1)}'
    if extra := [key for key in state if key not in own and not key.startswith(ignored)]:
        return f'it also holds {abbreviate(extra, 1)}'
    return None


def _load(module: nn.Module, state: State) -> int:
    """Load the tensors that fit, and count them."""
    own = module.state_dict()  # which carries the layers' versions
    fitting = {key: state[key] for key in own if _same_shape(state.get(key), own[key])}
    own.update(fitting)
    module.load_state_dict(own)
    return len(fitting)


def _same_shape(given: object, wanted: Tensor) -> bool:
    return isinstance(given, Tensor) and given.shape == wanted.shape


def _under(prefix: str, state: State) -> State:
    return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}
