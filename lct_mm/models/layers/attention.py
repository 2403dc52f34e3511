"""Multi-head attention inside groups of tokens."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .groupings import Grouping

#: CUDA's fused kernels take no larger batch, and only head widths that are a multiple of 8.
MAX_KERNEL_BATCH = 65_535
WIDTH_MULTIPLE = {'cuda': 8}

#: Exact in half precision. Its square, taken off padding's scores, outweighs any real score.
MASK_VALUE = 4096.0


def spare_channels(width: int, padded: bool, device: torch.device) -> int:
    """How many zero channels :func:`attend` needs behind each head's own."""
    return padded + -(width + padded) % WIDTH_MULTIPLE.get(device.type, 1)


def attend(qkv: Tensor, width: int, padding: Tensor | None) -> Tensor:
    """Attention that never stores the score matrix.

    Takes (batch, length, 3, heads, width + spare) and returns (batch, length, heads, width).
    ``padding`` marks, as (batch, length) booleans, the keys that get no weight. It travels in a
    spare channel of q and k, because a real mask makes torch 2.1 fall back to quadratic memory.
    """
    if padding is not None:
        qkv[:, :, 0, :, width] = MASK_VALUE
        qkv[:, :, 1, :, width] = padding[:, :, None] * -MASK_VALUE
    q, k, v = qkv.permute(2, 0, 3, 1, 4).unbind()
    fused = partial(F.scaled_dot_product_attention, scale=width**-0.5)
    if q.shape[0] <= MAX_KERNEL_BATCH:
        out = fused(q, k, v)
    else:
        out = torch.cat(list(map(fused, *(each.split(MAX_KERNEL_BATCH) for each in (q, k, v)))))
    return out.transpose(1, 2)[..., :width]


class GroupedAttention(nn.Module):
    """The paper's equation 4 on an NCHW map: gather, attend within each group, put back."""

    def __init__(
        self, channels: int, num_heads: int, grouping: Grouping, qkv_bias: bool = False
    ) -> None:
        super().__init__()
        self.num_heads, self.head_width = num_heads, channels // num_heads
        self.grouping = grouping
        self.qkv = nn.Linear(channels, 3 * channels, bias=qkv_bias)
        self.proj = nn.Linear(channels, channels)
        nn.init.trunc_normal_(self.qkv.weight, std=0.02)
        nn.init.trunc_normal_(self.proj.weight, std=0.02)
        nn.init.zeros_(self.proj.bias)

    def forward(self, x: Tensor) -> Tensor:
        groups, padding, put_back = self.grouping(x.permute(0, 2, 3, 1))  # (B, G, L, C), (G, L)
        if padding is not None:
            padding = padding.repeat(x.shape[0], 1)
        spare = spare_channels(self.head_width, padding is not None, x.device)
        out = attend(self._qkv(groups.flatten(0, 1), spare), self.head_width, padding)
        return put_back(self.proj(out.reshape(groups.shape))).permute(0, 3, 1, 2)

    def _qkv(self, tokens: Tensor, spare: int) -> Tensor:
        """Spare channels come from zero rows in the weight. Padding the result would copy it."""
        if not spare:
            return self.qkv(tokens).unflatten(-1, (3, self.num_heads, -1))
        weight = self.qkv.weight.unflatten(0, (-1, self.head_width))
        bias: Tensor | None = self.qkv.bias
        if bias is not None:
            bias = F.pad(bias.view(-1, self.head_width), (0, spare)).flatten()
        qkv = F.linear(tokens, F.pad(weight, (0, 0, 0, spare)).flatten(0, 1), bias)
        return qkv.unflatten(-1, (3, self.num_heads, -1))
