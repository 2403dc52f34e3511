"""Fetches other authors' ImageNet weights from the model hub, and converts their keys."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..common.backbone_names import TIMM_PREFIX
from ..common.errors import InputError, summarize
from ..upstream.load_state_dict import KEY
from ..upstream.timm_registry import create_pyramid
from . import safetensors_file

State = dict[str, Tensor]

#: The regex substitutions, in order, that turn timm's Swin keys into FocusSwin's.
SWIN_RENAMES = (
    (r'^patch_embed\.proj', 'stem.projection'),
    (r'^patch_embed', 'stem'),
    (r'^layers', 'stages'),
    (r'(blocks\.\d+)\.', r'\1.swin.'),
    (r'\.attn\.', '.attn.focus.attention.'),
    (r'mlp\.fc1', 'ffn.layers.0.0'),
    (r'mlp\.fc2', 'ffn.layers.1'),
)


def is_public(source: object) -> bool:
    """Return True for the name of weights on the model hub, which includes ``timm:NAME``."""
    return source in PUBLIC_WEIGHTS or str(source).startswith(TIMM_PREFIX)


def read_public_weights(name: str) -> dict[str, Any]:
    """Download the weights of that name, and return them as a checkpoint of a backbone."""
    normalization = None
    try:
        if name.startswith(TIMM_PREFIX):
            state, normalization = _read_timm(name)
        else:
            state = _read_converted(name)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each release of the hub's client raises different errors.
        raise InputError(
            f'The weights {name} cannot be fetched from the model hub ({summarize(error)}). '
            "Check the network, delete a damaged copy from the hub's cache, or pass --from-scratch."
        ) from error
    state = {f'backbone.{key}': tensor for key, tensor in state.items()}
    return dict(state_dict=state, meta={KEY: dict(normalization=normalization)})


def _read_converted(name: str) -> State:
    """Download one of ``PUBLIC_WEIGHTS``, and return its state dict with converted keys."""
    from huggingface_hub import hf_hub_download

    repository, convert = PUBLIC_WEIGHTS[name]
    path = hf_hub_download(repository, 'model.safetensors')
    return convert(safetensors_file.load(Path(path))['state_dict'])


def _read_timm(name: str) -> tuple[State, dict[str, Any]]:
    """Return the weights for an ``LcTTimmBackbone``, and the normalisation that they expect."""
    with torch.random.fork_rng([]):
        pyramid = create_pyramid(name.removeprefix(TIMM_PREFIX), pretrained=True)
    normalization: dict[str, Any] = dict(rgb=True)
    for key in ('mean', 'std'):
        normalization[key] = [round(255 * value, 3) for value in pyramid.pretrained_cfg[key]]
    return pyramid.state_dict(prefix='model.'), normalization


def _from_swin(timm_state: State) -> State:
    """Convert the state dict of timm's Swin to that of ``FocusSwin``.

    The classifier and the relative position biases are dropped, since FocusSwin has neither. Its
    position convolutions, which Swin lacks, start at zero.
    """
    state = {}
    for key, tensor in timm_state.items():
        if re.search(r'^(head|norm)\.|relative_position|attn_mask', key):
            continue
        for pattern, replacement in SWIN_RENAMES:
            key = re.sub(pattern, replacement, key)
        if '.downsample.' in key:
            # timm orders a merged patch by (column, row, channel), mmpretrain the other way round.
            tensor = tensor.unflatten(-1, (2, 2, -1)).transpose(-1, -3).flatten(-3)
        if key.endswith('.swin.norm1.weight'):
            block = key.removesuffix('.swin.norm1.weight')
            state[f'{block}.position.weight'] = torch.zeros(len(tensor), 1, 3, 3)
            state[f'{block}.position.bias'] = torch.zeros(len(tensor))
        state[key] = tensor
    return state


def _from_mobilenet(timm_state: State) -> State:
    """Convert the state dict of timm's MobileNetV2 to mmpretrain's, without the classifier."""
    outer_layers = dict(
        conv_stem='conv1.conv', bn1='conv1.bn', conv_head='conv2.conv', bn2='conv2.bn'
    )
    state = {}
    for key, tensor in timm_state.items():
        layer, _, field = key.rpartition('.')
        if layer in outer_layers:
            state[f'{outer_layers[layer]}.{field}'] = tensor
        elif layer.startswith('blocks.'):
            _, stage, block, part = layer.split('.')
            # The first stage has no expanding convolution.
            convs = ('conv_dw', 'conv_pw') if stage == '0' else ('conv_pw', 'conv_dw', 'conv_pwl')
            # timm names its norms bn1, bn2 and bn3. mmpretrain numbers each pair from 0.
            new_part = f'{convs.index(part)}.conv' if part in convs else f'{int(part[-1]) - 1}.bn'
            state[f'layer{int(stage) + 1}.{block}.conv.{new_part}.{field}'] = tensor
    return state


#: For each name, the repository on the hub and the function that converts its state dict.
PUBLIC_WEIGHTS: dict[str, tuple[str, Callable[[State], State]]] = {
    'swin_tiny': ('timm/swin_tiny_patch4_window7_224.ms_in1k', _from_swin),
    'mobilenet_v2': ('timm/mobilenetv2_100.ra_in1k', _from_mobilenet),
}
