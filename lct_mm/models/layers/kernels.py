"""Chooses the fastest kernel for attention and its projections. None of them changes the result."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

#: CUDA's fused kernels take no larger batch.
MAX_KERNEL_BATCH = 65_535
#: By device type, the number that a head's width must be a multiple of for the fused kernels.
WIDTH_MULTIPLE = {'cuda': 8}

#: The square of this value is subtracted from the scores of padding keys, and outweighs any real
#: score. The value is exact in half precision.
MASK_VALUE = 4096.0

#: In fp32 training on a CPU, plain matrix products beat the fused kernel up to this group length.
MAX_EXPLICIT_FP32 = 32
#: In bf16 training on a CPU, plain matrix products are always faster. They are used only up to this
#: group length, to bound the memory of their score matrices.
MAX_EXPLICIT_BF16 = 256
#: On a GPU, groups up to this length fit one tile of the memory-efficient kernel, which is then 1.5
#: times as fast as the default kernel. PyTorch 2.1 has no `nn.attention` to select a kernel with.
MAX_EFFICIENT_KERNEL_LENGTH = 64 if hasattr(nn, 'attention') else 0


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
    mask_channels = 1 if padded else 0
    rounding_channels = -(width + mask_channels) % WIDTH_MULTIPLE.get(tokens.device.type, 1)
    spare = mask_channels + rounding_channels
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
        # If autograd records these in-place writes, they cost two copies. In training on a CPU,
        # only fp16 needs them recorded, because its gradients could otherwise overflow.
        spare = qkv.detach() if _trains_on_cpu(qkv) and qkv.dtype != torch.float16 else qkv
        spare[:, :, 0, :, width] = MASK_VALUE
        spare[:, :, 1, :, width] = padding[:, :, None] * -MASK_VALUE
    length = qkv.shape[1]
    if qkv.is_cuda and length <= MAX_EFFICIENT_KERNEL_LENGTH:
        kernels = nn.attention.SDPBackend
        with nn.attention.sdpa_kernel([kernels.EFFICIENT_ATTENTION, kernels.MATH]):
            return _fused_attention(qkv, width)
    if not _trains_on_cpu(qkv):
        return _fused_attention(qkv, width)
    if qkv.dtype == torch.bfloat16 and MAX_EXPLICIT_FP32 < length <= MAX_EXPLICIT_BF16:
        return _explicit_attention(qkv, width)
    # Shorter and longer groups are much slower in bf16, so they are computed in at least fp32.
    with torch.autocast('cpu', enabled=False):
        kernel = _explicit_attention if length <= MAX_EXPLICIT_FP32 else _fused_attention
        promoted = qkv.to(torch.promote_types(qkv.dtype, torch.float32))
        return kernel(promoted, width).to(qkv.dtype)


def _trains_on_cpu(x: Tensor) -> bool:
    """Return whether ``x`` is on the CPU and requires a gradient."""
    return x.device.type == 'cpu' and x.requires_grad


def _explicit_attention(qkv: Tensor, width: int) -> Tensor:
    """Compute :func:`attend`'s result by plain matrix products, which store the score matrix."""
    q, k, v = qkv.permute(2, 0, 3, 1, 4).contiguous().unbind()
    weights = ((q * width**-0.5) @ k.mT).softmax(dim=-1)
    return (weights @ v).transpose(1, 2)[..., :width]


def _fused_attention(qkv: Tensor, width: int) -> Tensor:
    """Compute :func:`attend`'s result with PyTorch's fused kernel, in chunks for a huge batch."""
    q, k, v = qkv.permute(2, 0, 3, 1, 4).unbind()
    fused = partial(F.scaled_dot_product_attention, scale=width**-0.5)
    if q.shape[0] <= MAX_KERNEL_BATCH:
        out = fused(q, k, v)
    else:
        q_chunks, k_chunks, v_chunks = (tensor.split(MAX_KERNEL_BATCH) for tensor in (q, k, v))
        out = torch.cat(list(map(fused, q_chunks, k_chunks, v_chunks)))
    return out.transpose(1, 2)[..., :width]
