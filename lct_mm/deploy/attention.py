"""Grouped attention in the form that ONNX Runtime runs fastest."""

import torch
from torch import Tensor, nn

from ..models.layers.attention import GroupedAttention


class GatheredAttention(nn.Module):
    """A :class:`GroupedAttention` for one size of map, whose groups hold each token once.

    The projections are convolutions, which stay in the runtime's own layout, in fp32 and in int8.
    One gather by constant indices does the work of grouping, padding and splitting the heads.
    """

    @torch.no_grad()
    def __init__(self, source: GroupedAttention, height: int, width: int) -> None:
        super().__init__()
        heads, self.head_width = source.num_heads, source.head_width
        bias = source.qkv.bias if source.qkv.bias is not None else 0 * source.qkv.weight[:, 0]
        (q, k, v), (q_bias, _, v_bias) = source.qkv.weight.chunk(3), bias.chunk(3)
        scale = self.head_width**-0.5
        self.q, self.v = _pointwise(q * scale, q_bias * scale), _pointwise(v, v_bias)
        self.k = _pointwise(k, 0 * q_bias)  # its bias adds the same to all of a query's scores
        self.proj = _pointwise(source.proj.weight, source.proj.bias)

        # Sent through the grouping in place of tokens, indices come out as the way there and back.
        places = torch.arange(height * width * heads).view(1, height, width, heads)
        groups, padding, put_back = source.grouping(places)
        self.there = groups[0].transpose(1, 2).contiguous()  # (groups, heads, length)
        slots = torch.arange(self.there.numel()).view_as(self.there)
        self.back = put_back(slots.transpose(1, 2)[None]).flatten()
        self.mask = None if padding is None else padding[:, None, None] * -1e9

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        q, k, v = (self._grouped(layer(x)) for layer in (self.q, self.k, self.v))
        scores = q @ k.transpose(-1, -2)
        out = (scores if self.mask is None else scores + self.mask).softmax(dim=-1) @ v
        out = out.reshape(batch, -1, self.head_width).index_select(1, self.back)
        return self.proj(out.view(batch, height, width, channels).permute(0, 3, 1, 2))

    def _grouped(self, x: Tensor) -> Tensor:
        rows = x.permute(0, 2, 3, 1).reshape(x.shape[0], -1, self.head_width)
        return rows.index_select(1, self.there.flatten()).unflatten(1, self.there.shape)


def gather_attention(model: nn.Module, image: Tensor) -> None:
    """Put :class:`GatheredAttention` in place, for inputs of this image's size."""
    sizes = {}
    layers = {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, GroupedAttention)
        and getattr(layer.grouping, 'assignment', '') != 'topk'
    }
    hooks = [
        layer.register_forward_pre_hook(lambda each, x: sizes.update({each: x[0].shape[2:]}))
        for layer in layers.values()
    ]
    with torch.no_grad():
        model(image)  # which also fixes the remaining focus groups for this size
    for hook in hooks:
        hook.remove()
    for name, layer in layers.items():
        owner, _, attribute = name.rpartition('.')
        setattr(model.get_submodule(owner), attribute, GatheredAttention(layer, *sizes[layer]))


def _pointwise(weight: Tensor, bias: Tensor) -> nn.Conv2d:
    conv = nn.Conv2d(weight.shape[1], len(weight), 1)
    conv.weight, conv.bias = (
        nn.Parameter(weight[..., None, None].clone()),
        nn.Parameter(bias.clone()),
    )
    return conv
