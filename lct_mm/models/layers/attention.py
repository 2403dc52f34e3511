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


def attend(q: Tensor, k: Tensor, v: Tensor, padding: Tensor | None = None) -> Tensor:
    """Attention over (batch, heads, length, width) that never stores the score matrix.

    ``padding`` marks, as (batch, length) booleans, the keys that get no weight. It travels as one
    more channel of q and k, because a real mask makes torch 2.1 fall back to quadratic memory.
    """
    width = q.shape[-1]
    kernel_width = width if padding is None else width + 1
    kernel_width += -kernel_width % WIDTH_MULTIPLE.get(q.device.type, 1)
    if kernel_width > width:
        q, k, v = (F.pad(each, (0, kernel_width - width)) for each in (q, k, v))
    if padding is not None:
        q[..., width] = MASK_VALUE
        k[..., width] = padding[:, None] * -MASK_VALUE

    fused = partial(F.scaled_dot_product_attention, scale=width**-0.5)
    if q.shape[0] <= MAX_KERNEL_BATCH:
        return fused(q, k, v)[..., :width]
    parts = (each.split(MAX_KERNEL_BATCH) for each in (q, k, v))
    return torch.cat(list(map(fused, *parts)))[..., :width]


class GroupedAttention(nn.Module):
    """The paper's equation 4 on an NCHW map: gather, attend within each group, put back."""

    def __init__(self, channels: int, num_heads: int, grouping: Grouping) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.grouping = grouping
        self.qkv = nn.Linear(channels, 3 * channels, bias=False)
        self.proj = nn.Linear(channels, channels)
        nn.init.trunc_normal_(self.qkv.weight, std=0.02)
        nn.init.trunc_normal_(self.proj.weight, std=0.02)
        nn.init.zeros_(self.proj.bias)

    def forward(self, x: Tensor) -> Tensor:
        batch, _, height, width = x.shape
        groups, padding = self.grouping.gather(x.permute(0, 2, 3, 1))  # (B, G, L, C), (G, L)
        qkv = self.qkv(groups.flatten(0, 1)).unflatten(-1, (3, self.num_heads, -1))
        q, k, v = qkv.permute(2, 0, 3, 1, 4).unbind()  # each (B·G, heads, L, C / heads)
        out = attend(q, k, v, None if padding is None else padding.repeat(batch, 1))
        groups = self.proj(out.transpose(1, 2).reshape(groups.shape))
        return self.grouping.scatter(groups, height, width).permute(0, 3, 1, 2)
