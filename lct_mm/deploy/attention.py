"""Grouped attention in the form that ONNX Runtime runs fastest."""

import torch
from torch import Tensor, nn

from ..models.layers.attention import GroupedAttention


class GatheredAttention(nn.Module):
    """A :class:`GroupedAttention` for one fixed map size, if each token is in exactly one group.

    The projections are convolutions, which stay in the runtime's own layout, in fp32 and in int8.
    One gather by constant indices does the work of grouping, padding and splitting the heads.

    Args:
        source: The layer whose weights and grouping are copied.
        height: The height of the feature map, in tokens.
        width: The width of the feature map, in tokens.
    """

    @torch.no_grad()
    def __init__(self, source: GroupedAttention, height: int, width: int) -> None:
        super().__init__()
        heads = source.num_heads
        self.head_width = source.head_width
        bias = source.qkv.bias if source.qkv.bias is not None else 0 * source.qkv.weight[:, 0]
        q, k, v = source.qkv.weight.chunk(3)
        q_bias, _, v_bias = bias.chunk(3)
        scale = self.head_width**-0.5
        self.q = _pointwise_conv(q * scale, q_bias * scale)
        self.v = _pointwise_conv(v, v_bias)
        # The keys need no bias: it adds the same to all of a query's scores, which softmax ignores.
        self.k = _pointwise_conv(k, 0 * q_bias)
        self.proj = _pointwise_conv(source.proj.weight, source.proj.bias)

        # Passing indices through the grouping, in place of tokens, gives the indices that gather
        # the tokens into groups, and the indices that restore their order.
        indices = torch.arange(height * width * heads).view(1, height, width, heads)
        groups, padding, put_back = source.grouping(indices)
        self.gather_index = groups[0].transpose(1, 2).contiguous()  # (groups, heads, length)
        slots = torch.arange(self.gather_index.numel()).view_as(self.gather_index)
        self.restore_index = put_back(slots.transpose(1, 2)[None]).flatten()
        self.mask = None if padding is None else padding[:, None, None] * -1e9

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        q, k, v = (self._split_into_groups(layer(x)) for layer in (self.q, self.k, self.v))
        scores = q @ k.transpose(-1, -2)
        out = (scores if self.mask is None else scores + self.mask).softmax(dim=-1) @ v
        out = out.reshape(batch, -1, self.head_width).index_select(1, self.restore_index)
        return self.proj(out.view(batch, height, width, channels).permute(0, 3, 1, 2))

    def _split_into_groups(self, x: Tensor) -> Tensor:
        """Gather a (batch, channels, height, width) map to (batch, groups, heads, length, dim)."""
        rows = x.permute(0, 2, 3, 1).reshape(x.shape[0], -1, self.head_width)
        index = self.gather_index
        return rows.index_select(1, index.flatten()).unflatten(1, index.shape)


def gather_attention(model: nn.Module, image: Tensor) -> None:
    """Replace a model's ``GroupedAttention`` layers with :class:`GatheredAttention`, in place.

    The model then runs only on inputs of ``image``'s height and width. Layers with top-k focus
    groups are kept, because there a token may be in several groups or in none.
    """
    sizes = {}

    def record_size(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        sizes[layer] = inputs[0].shape[2:]

    layers = {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, GroupedAttention)
        and getattr(layer.grouping, 'assignment', '') != 'topk'
    }
    hooks = [layer.register_forward_pre_hook(record_size) for layer in layers.values()]
    with torch.no_grad():
        model(image)  # This also fixes the groups of the kept top-k layers for this size.
    for hook in hooks:
        hook.remove()
    for name, layer in layers.items():
        owner, _, attribute = name.rpartition('.')
        setattr(model.get_submodule(owner), attribute, GatheredAttention(layer, *sizes[layer]))


def _pointwise_conv(weight: Tensor, bias: Tensor) -> nn.Conv2d:
    """Return a 1×1 convolution with copies of a linear layer's weight and bias."""
    conv = nn.Conv2d(weight.shape[1], len(weight), 1)
    conv.weight = nn.Parameter(weight[..., None, None].clone())
    conv.bias = nn.Parameter(bias.clone())
    return conv
