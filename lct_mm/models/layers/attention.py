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


#: To train on a CPU, plain matrix products beat the fused kernel for groups up to the one length.
#: In bf16 they always do, and the other length bounds their memory.
SHORT, LONG = 32, 256
#: On a GPU, groups that fit one tile of the memory-efficient kernel are 1.5 times as fast in it as
#: in the default one. PyTorch 2.1 has no `nn.attention` to choose with.
GPU_TILE = 64 if hasattr(nn, 'attention') else 0


def spare_channels(width: int, padded: bool, device: torch.device) -> int:
    """How many zero channels :func:`attend` needs behind each head's own."""
    return padded + -(width + padded) % WIDTH_MULTIPLE.get(device.type, 1)


def attend(qkv: Tensor, width: int, padding: Tensor | None) -> Tensor:
    """Attention that stores no score matrix, but that of short groups in training on a CPU.

    Takes (batch, length, 3, heads, width + spare) and returns (batch, length, heads, width).
    ``padding`` marks, as (batch, length) booleans, the keys that get no weight. It travels in a
    spare channel of q and k, because a real mask makes torch 2.1 fall back to quadratic memory.
    """
    if padding is not None:
        # Recording these writes costs two copies. Only fp16, which could overflow, needs it.
        spare = qkv.detach() if _trains_on_cpu(qkv) and qkv.dtype != torch.float16 else qkv
        spare[:, :, 0, :, width] = MASK_VALUE
        spare[:, :, 1, :, width] = padding[:, :, None] * -MASK_VALUE
    if qkv.is_cuda and qkv.shape[1] <= GPU_TILE:
        kernels = nn.attention.SDPBackend
        with nn.attention.sdpa_kernel([kernels.EFFICIENT_ATTENTION, kernels.MATH]):
            return _fused(qkv, width)
    if not _trains_on_cpu(qkv):
        return _fused(qkv, width)
    if qkv.dtype == torch.bfloat16 and SHORT < qkv.shape[1] <= LONG:
        return _explicit(qkv, width)
    with torch.autocast('cpu', enabled=False):  # the other cases are much slower in bf16
        kernel = _explicit if qkv.shape[1] <= SHORT else _fused
        return kernel(qkv.to(torch.promote_types(qkv.dtype, torch.float32)), width).to(qkv.dtype)


def _trains_on_cpu(x: Tensor) -> bool:
    return x.device.type == 'cpu' and x.requires_grad


def _explicit(qkv: Tensor, width: int) -> Tensor:
    q, k, v = qkv.permute(2, 0, 3, 1, 4).contiguous().unbind()
    weights = ((q * width**-0.5) @ k.mT).softmax(dim=-1)
    return (weights @ v).transpose(1, 2)[..., :width]


def _project(tokens: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A linear layer on (batch, length, C). On AMD processors oneDNN is twice as fast as MKL."""
    if not _trains_on_cpu(tokens) or tokens.dtype != torch.float32:
        return F.linear(tokens, weight, bias)
    as_map = tokens.unsqueeze(1).permute(0, 3, 1, 2)
    return F.conv2d(as_map, weight[:, :, None, None], bias).permute(0, 2, 3, 1).squeeze(1)


def _fused(qkv: Tensor, width: int) -> Tensor:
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
        out = _project(out.flatten(2), self.proj.weight, self.proj.bias)
        return put_back(out.reshape(groups.shape)).permute(0, 3, 1, 2)

    def _qkv(self, tokens: Tensor, spare: int) -> Tensor:
        """Spare channels come from zero rows in the weight. Padding the result would copy it."""
        weight: Tensor = self.qkv.weight
        bias: Tensor | None = self.qkv.bias
        if spare:
            weight = F.pad(weight.unflatten(0, (-1, self.head_width)), (0, 0, 0, spare)).flatten(
                0, 1
            )
        if spare and bias is not None:
            bias = F.pad(bias.view(-1, self.head_width), (0, spare)).flatten()
        return _project(tokens, weight, bias).unflatten(-1, (3, self.num_heads, -1))
