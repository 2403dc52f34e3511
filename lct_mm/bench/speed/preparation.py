"""The changes that are made to a model before it is timed. Peers get the same changes as LcT."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from mmcv.cnn import Swish
from torch import Tensor, nn

from ...inference.optimize import optimize_for_inference
from ...models.backbone import Backbone
from ...models.layers.attention import GroupedAttention
from ...models.layers.norms import ChannelLayerNorm, fold_into_previous_conv

FUSED_KERNEL = 'scaled_dot_product_attention'


def matmul_attention(
    q: Tensor, k: Tensor, v: Tensor, attn_mask: Tensor | None = None, **options: Any
) -> Tensor:
    """Compute softmax(q kᵀ × scale) v with plain matrix products, in place of the fused kernel."""
    scores = (q * (options.get('scale') or q.shape[-1] ** -0.5)) @ k.transpose(-1, -2)
    if attn_mask is not None:
        if attn_mask.dtype == torch.bool:
            scores = scores.masked_fill(~attn_mask, -torch.inf)
        else:
            scores = scores + attn_mask
    return scores.softmax(dim=-1) @ v


@contextmanager
def explicit_attention(holders: list[Any]) -> Iterator[None]:
    """Inside the block, replace the fused attention kernel with :func:`matmul_attention`.

    ``holders`` is the result of :func:`kernel_holders`.
    """
    with ExitStack() as patches:
        for holder in holders:
            patches.enter_context(mock.patch.object(holder, FUSED_KERNEL, matmul_attention))
        yield


def kernel_holders(model: nn.Module) -> list[Any]:
    """Return ``torch.nn.functional``, and each module that keeps the fused kernel itself.

    These are the objects on which :func:`explicit_attention` has to replace that function.
    """
    return [F, *(module for module in model.modules() if hasattr(module, FUSED_KERNEL))]


def keep_channels_first(model: nn.Module) -> None:
    """Add hooks that keep feature maps contiguous, where our backbones would use channels last."""
    for module in model.modules():
        if isinstance(module, Backbone):
            module.stem.register_forward_pre_hook(lambda _, x: x[0].contiguous())
        elif isinstance(module, GroupedAttention | ChannelLayerNorm):
            module.register_forward_hook(lambda _, __, out: out.contiguous())


def for_inference(model: Any) -> None:
    """Optimise a model for inference in place, whether its backbone is ours or a peer's.

    This folds BatchNorm into convolutions, merges re-parameterisable branches, and replaces mmcv's
    Swish with SiLU.
    """
    optimize_for_inference(model)
    if hasattr(getattr(model, 'backbone', None), 'switch_to_deploy'):
        model.backbone.switch_to_deploy()
    if type(model).__name__ == 'TimmClassifier':
        from timm.utils import reparameterize_model

        reparameterize_model(model.model, inplace=True)
    for owner in list(model.modules()):
        for name, child in owner.named_children():
            if isinstance(child, Swish):  # SiLU is the same function in one pass over memory.
                setattr(owner, name, nn.SiLU(inplace=True))
    for owner in [module for module in model.modules() if isinstance(module, nn.Sequential)]:
        for (_, conv), (name, norm) in pairwise(list(owner.named_children())):
            if type(norm) is nn.BatchNorm2d and fold_into_previous_conv(conv, norm):
                setattr(owner, name, nn.Identity())
