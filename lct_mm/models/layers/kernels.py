"""Chooses the fastest kernel for attention and its projections. None of them changes the result."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

#: CUDA's fused kernels take no larger batch.
MAX_KERNEL_BATCH = 65_535
#: They take only head widths that are a multiple of 8.
WIDTH_MULTIPLE = {'cuda': 8}

#: Exact in half precision. Its square, taken off padding's scores, outweighs any real score.
MASK_VALUE = 4096.0

#: In fp32 training on a CPU, plain matrix products beat the fused kernel up to this group length.
MAX_EXPLICIT_FP32 = 32
#: In bf16 they always beat it. This limit bounds the memory of their score matrices.
MAX_EXPLICIT_BF16 = 256
#: On a GPU, groups that fit one tile of the memory-efficient kernel are 1.5 times as fast in it as
#: in the default one. PyTorch 2.1 has no `nn.attention` to choose with.
GPU_TILE = 64 if hasattr(nn, 'attention') else 0


def project(tokens: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Apply a linear layer to (batch, length, C) tokens."""
    if not _trains_on_cpu(tokens) or tokens.dtype != torch.float32:
        return F.linear(tokens, weight, bias)
    # A convolution goes to oneDNN, which on AMD processors is twice as fast as MKL.
    as_map = tokens.unsqueeze(1).permute(0, 3, 1, 2)
    return F.conv2d(as_map, weight[:, :, None, None], bias).permute(0, 2, 3, 1).squeeze(1)


def project_qkv(tokens: Tensor, layer: nn.Linear, num_heads: int, padded: bool) -> Tensor:
    """Return q, k and v as (batch, length, 3, heads, width + spare), ready for :func:`attend`.

    The spare channels are zero. One carries the mask if the groups are ``padded``, and the others
    round the width up for the kernel. They come from zero rows in the weight, because padding the
    result would copy it.
    """
    width = layer.in_features // num_heads
    spare = padded + -(width + padded) % WIDTH_MULTIPLE.get(tokens.device.type, 1)
    weight: Tensor = layer.weight
    bias: Tensor | None = layer.bias
    if spare:
        weight = F.pad(weight.unflatten(0, (-1, width)), (0, 0, 0, spare)).flatten(0, 1)
    if spare and bias is not None:
        bias = F.pad(bias.view(-1, width), (0, spare)).flatten()
    return project(tokens, weight, bias).unflatten(-1, (3, num_heads, -1))


def attend(qkv: Tensor, width: int, padding: Tensor | None) -> Tensor:
    """Return softmax(q kᵀ / √width) v for each group and head, as (batch, length, heads, width).

    It stores no score matrix, except for short groups in training on a CPU.

    Args:
        qkv: The result of :func:`project_qkv`.
        width: The width of a head, without its spare channels.
        padding: (batch, length) booleans that mark the keys that get no weight. They travel in a
            spare channel of q and k, because a real mask makes PyTorch 2.1 fall back to quadratic
            memory.
    """
    if padding is not None:
        # Recording these writes costs two copies. Only fp16, which could overflow, needs it.
        spare = qkv.detach() if _trains_on_cpu(qkv) and qkv.dtype != torch.float16 else qkv
        spare[:, :, 0, :, width] = MASK_VALUE
        spare[:, :, 1, :, width] = padding[:, :, None] * -MASK_VALUE
    length = qkv.shape[1]
    if qkv.is_cuda and length <= GPU_TILE:
        kernels = nn.attention.SDPBackend
        with nn.attention.sdpa_kernel([kernels.EFFICIENT_ATTENTION, kernels.MATH]):
            return _fused(qkv, width)
    if not _trains_on_cpu(qkv):
        return _fused(qkv, width)
    if qkv.dtype == torch.bfloat16 and MAX_EXPLICIT_FP32 < length <= MAX_EXPLICIT_BF16:
        return _explicit(qkv, width)
    with torch.autocast('cpu', enabled=False):  # the other cases are much slower in bf16
        kernel = _explicit if length <= MAX_EXPLICIT_FP32 else _fused
        return kernel(qkv.to(torch.promote_types(qkv.dtype, torch.float32)), width).to(qkv.dtype)


def _trains_on_cpu(x: Tensor) -> bool:
    return x.device.type == 'cpu' and x.requires_grad


def _explicit(qkv: Tensor, width: int) -> Tensor:
    q, k, v = qkv.permute(2, 0, 3, 1, 4).contiguous().unbind()
    weights = ((q * width**-0.5) @ k.mT).softmax(dim=-1)
    return (weights @ v).transpose(1, 2)[..., :width]


def _fused(qkv: Tensor, width: int) -> Tensor:
    q, k, v = qkv.permute(2, 0, 3, 1, 4).unbind()
    fused = partial(F.scaled_dot_product_attention, scale=width**-0.5)
    if q.shape[0] <= MAX_KERNEL_BATCH:
        out = fused(q, k, v)
    else:
        out = torch.cat(list(map(fused, *(each.split(MAX_KERNEL_BATCH) for each in (q, k, v)))))
    return out.transpose(1, 2)[..., :width]
