"""Other authors' ImageNet weights, fetched from the model hub and renamed for our backbones."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..common.backbone_names import TIMM
from ..common.errors import InputError, summarize
from ..upstream.load_state_dict import KEY
from ..upstream.timm_registry import create_pyramid
from . import safetensors_file

State = dict[str, Tensor]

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
    return source in PUBLIC_WEIGHTS or str(source).startswith(TIMM)


def read_public_weights(name: str) -> dict[str, Any]:
    """Download the weights of that name, and return them as a checkpoint of a backbone."""
    try:
        state, normalization = _read_timm(name) if name.startswith(TIMM) else (_read(name), None)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each release of the hub's client has errors of its own
        raise InputError(
            f'The weights {name} cannot be fetched from the model hub ({summarize(error)}). '
            "Check the network, delete a damaged copy from the hub's cache, or pass --from-scratch."
        ) from error
    state = {f'backbone.{key}': tensor for key, tensor in state.items()}
    return dict(state_dict=state, meta={KEY: dict(normalization=normalization)})


def _read(name: str) -> State:
    from huggingface_hub import hf_hub_download

    repository, convert = PUBLIC_WEIGHTS[name]
    path = hf_hub_download(repository, 'model.safetensors')
    return convert(safetensors_file.load(Path(path))['state_dict'])


def _read_timm(name: str) -> tuple[State, dict[str, Any]]:
    """Return the weights for an ``LcTTimmBackbone``, and the normalisation that they expect."""
    with torch.random.fork_rng([]):
        pyramid = create_pyramid(name.removeprefix(TIMM), pretrained=True)
    normalization: dict[str, Any] = dict(rgb=True)
    for key in ('mean', 'std'):
        normalization[key] = [round(255 * value, 3) for value in pyramid.pretrained_cfg[key]]
    return pyramid.state_dict(prefix='model.'), normalization


def _from_swin(theirs: State) -> State:
    """FocusSwin has no relative position bias, and its position convolutions start at zero."""
    ours = {}
    for key, tensor in theirs.items():
        if re.search(r'^(head|norm)\.|relative_position|attn_mask', key):
            continue
        for pattern, replacement in SWIN_RENAMES:
            key = re.sub(pattern, replacement, key)
        if '.downsample.' in key:
            # timm orders a merged patch by (column, row, channel), mmpretrain the other way round.
            tensor = tensor.unflatten(-1, (2, 2, -1)).transpose(-1, -3).flatten(-3)
        if key.endswith('.swin.norm1.weight'):
            block = key.removesuffix('.swin.norm1.weight')
            ours[f'{block}.position.weight'] = torch.zeros(len(tensor), 1, 3, 3)
            ours[f'{block}.position.bias'] = torch.zeros(len(tensor))
        ours[key] = tensor
    return ours


def _from_mobilenet(theirs: State) -> State:
    ends = dict(conv_stem='conv1.conv', bn1='conv1.bn', conv_head='conv2.conv', bn2='conv2.bn')
    ours = {}
    for key, tensor in theirs.items():
        layer, _, field = key.rpartition('.')
        if layer in ends:
            ours[f'{ends[layer]}.{field}'] = tensor
        elif layer.startswith('blocks.'):
            _, stage, block, part = layer.split('.')
            convs = ('conv_dw', 'conv_pw') if stage == '0' else ('conv_pw', 'conv_dw', 'conv_pwl')
            place = f'{convs.index(part)}.conv' if part in convs else f'{int(part[-1]) - 1}.bn'
            ours[f'layer{int(stage) + 1}.{block}.conv.{place}.{field}'] = tensor
    return ours


#: Each name's repository on the hub, and the conversion of its tensors.
PUBLIC_WEIGHTS: dict[str, tuple[str, Callable[[State], State]]] = {
    'swin_tiny': ('timm/swin_tiny_patch4_window7_224.ms_in1k', _from_swin),
    'mobilenet_v2': ('timm/mobilenetv2_100.ra_in1k', _from_mobilenet),
}
