"""Other authors' ImageNet weights, fetched from the model hub and renamed for our backbones."""

import re
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from ..errors import InputError
from ..upstream import installed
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


def read_public_weights(name: str) -> State:
    if not installed('huggingface_hub'):  # after an install with --no-deps
        raise InputError(f'The weights {name} need a package. Run `pip install huggingface_hub`.')
    from huggingface_hub import hf_hub_download

    repository, convert = PUBLIC_WEIGHTS[name]
    try:
        path = hf_hub_download(repository, 'model.safetensors')
    except OSError as error:
        raise InputError(
            f'The weights {name} cannot be fetched from the model hub ({repository}). '
            'Check the network, or pass --from-scratch.'
        ) from error
    state = convert(safetensors_file.load(Path(path))['state_dict'])
    return {f'backbone.{key}': tensor for key, tensor in state.items()}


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
