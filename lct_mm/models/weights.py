"""Reads checkpoints and loads them whole or not at all. mmengine would only warn."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.logging import print_log
from torch import Tensor, nn

from ..errors import InputError, a_few, blame
from ..files import check_new, written_whole
from ..upstream import safe_load
from . import record
from .layers.focus import cross_window_weights, focus_groups

State = dict[str, Tensor]


class DamagedCheckpointError(InputError):
    """The file is cut short, or never was a checkpoint."""


def read_checkpoint(source: str | Path) -> dict[str, Any]:
    """Read a file or URL into a dict whose ``'state_dict'`` holds the weights."""
    path = _local_file(str(source))
    try:
        content = safe_load.load(path)
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # the unpickler fails in many ways, depending on where it is cut
        if refused := re.search(r'GLOBAL ([\w.]+)', str(error)):
            raise InputError(
                f'{source} was refused: opening it would run {refused[1]}. If you trust the file, '
                'save its state_dict alone and use that.'
            ) from error
        raise DamagedCheckpointError(
            f'{source} is truncated or is not a checkpoint. Copy or download it again.'
        ) from error

    checkpoint = content
    if not (isinstance(content, dict) and 'state_dict' in content):
        checkpoint = {'state_dict': content}
    state = checkpoint['state_dict']
    if not (isinstance(state, Mapping) and any(map(torch.is_tensor, state.values()))):
        raise InputError(f"{source} holds no weights. Give a state dict, or one as 'state_dict'.")
    checkpoint['state_dict'] = {str(key).removeprefix('module.'): state[key] for key in state}
    return checkpoint


def strip_checkpoint(source: str | Path, out: str | Path) -> None:
    """Write a checkpoint's weights, classes and record alone, for sharing.

    The optimiser, the history and the config, with its paths, are left behind.
    """
    check_new(out := Path(out), ('.pth',), overwrite=False)
    checkpoint = read_checkpoint(source)
    meta = checkpoint.get('meta', {})
    kept = {key: meta[key] for key in (record.KEY, 'dataset_meta') if key in meta}
    with written_whole(out) as partial:
        torch.save(dict(state_dict=checkpoint['state_dict'], meta=kept), partial)


def load_model(model: nn.Module, checkpoint: dict[str, Any], source: str | Path) -> None:
    """Load a checkpoint of exactly this model."""
    state = _with_focus_groups(model, checkpoint['state_dict'], source)
    # The normalisation is the config's business, though some checkpoints carry a copy.
    if problem := _misfit(model, state, ignored=('data_preprocessor.',)):
        raise InputError(
            f"{source} does not fit the config's model: {problem}. "
            'Use the config that it was trained with.'
        )
    record.check_backbone(getattr(model, 'backbone', None), checkpoint, source, as_is=True)
    record.check_normalization(model, checkpoint, source)
    record.check_anchors(model, checkpoint, source)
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
    state = _with_focus_groups(backbone, state, source)
    if problem := _misfit(backbone, state, ignored=getattr(backbone, 'unbuilt_prefixes', ())):
        raise InputError(
            f'{source} does not fit this {type(backbone).__name__}: {problem}. '
            'Give a checkpoint of the same backbone and size (arch).'
        )
    record.check_backbone(backbone, checkpoint, source, as_is=False)
    return _load(backbone, state)


def transfer(model: nn.Module, checkpoint: dict[str, Any], source: str | Path) -> str:
    """Load the whole backbone and whatever else fits. Returns a sentence on what that was."""
    record.check_normalization(model, checkpoint, source)
    count = load_backbone(model.get_submodule('backbone'), checkpoint, source)
    report = [f'Loaded the whole backbone ({count} tensors) from {source}']
    for name, part in model.named_children():
        if name != 'backbone' and (total := len(part.state_dict())):
            loaded = _load(part, _under(f'{name}.', checkpoint['state_dict']))
            share = {0: 'new', total: 'loaded'}.get(loaded, f'{loaded} of {total} tensors loaded')
            report.append(f'{name}: {share}')
    return '; '.join(report) + '.'


def _with_focus_groups(module: nn.Module, state: State, source: str | Path) -> State:
    """``state`` with a W on the module's own grid for each layer of focus groups."""
    if added := cross_window_weights(module, state):
        print_log(f'{source} has no focus groups, so they start as cross-windows.', 'current')
    layers = {f'{name}.focus_weight': layer for name, layer in focus_groups(module).items()}
    fitted = {key: layer.fitted(state[key], key) for key, layer in layers.items() if key in state}
    return state | added | fitted


def _misfit(module: nn.Module, state: State, ignored: tuple[str, ...]) -> str | None:
    """How ``state`` differs from the module's, if it does."""
    own = module.state_dict()
    if own.keys().isdisjoint(state):
        return f'it is another kind of model, with tensors such as {next(iter(state))}'
    if wrong := [key for key in own if key in state and not _same_shape(state[key], own[key])]:
        given, wanted = (tuple(getattr(each[wrong[0]], 'shape', ())) for each in (state, own))
        return f'{len(wrong)} tensors differ in shape, such as {wrong[0]}: {given}, not {wanted}'
    if missing := [k for k in own if k not in state and not k.endswith('num_batches_tracked')]:
        return f'it lacks {a_few(missing, 1)}'
    if extra := [key for key in state if key not in own and not key.startswith(ignored)]:
        return f'it also holds {a_few(extra, 1)}'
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


def _local_file(source: str) -> Path:
    if source.startswith(('http://', 'https://')):
        # Named by the whole URL, since many checkpoints share a file name.
        name = f'{hashlib.sha256(source.encode()).hexdigest()[:16]}.pth'
        path = Path(torch.hub.get_dir(), 'checkpoints', name)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with blame(f'{source} cannot be downloaded', 'Check the address, or give a file.'):
                torch.hub.download_url_to_file(source, str(path))
        return path
    if '://' in source:
        raise InputError(
            f"{source} is another backbone's checkpoint. Set init_cfg=None, or give a file or URL."
        )
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f'There is no checkpoint file {source}. Give the path of a .pth file.')
    return path
