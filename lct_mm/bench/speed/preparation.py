"""What is done to a model before it is timed. Peers get the same as ours."""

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
from ...models.layers.norms import ChannelLayerNorm, fold_backward

KERNEL = 'scaled_dot_product_attention'


def products(
    q: Tensor, k: Tensor, v: Tensor, attn_mask: Tensor | None = None, **options: Any
) -> Tensor:
    """Attention as the papers write it."""
    scores = (q * (options.get('scale') or q.shape[-1] ** -0.5)) @ k.transpose(-1, -2)
    if attn_mask is not None:
        boolean = attn_mask.dtype == torch.bool
        scores = scores.masked_fill(~attn_mask, -torch.inf) if boolean else scores + attn_mask
    return scores.softmax(dim=-1) @ v


@contextmanager
def explicit_attention(holders: list[Any]) -> Iterator[None]:
    """Put :func:`products` in place of the fused kernel, given :func:`kernel_holders`."""
    with ExitStack() as patches:
        for holder in holders:
            patches.enter_context(mock.patch.object(holder, KERNEL, products))
        yield


def kernel_holders(model: nn.Module) -> list[Any]:
    return [F, *(each for each in model.modules() if hasattr(each, KERNEL))]


def keep_channels_first(model: nn.Module) -> None:
    """Undo the layout that our backbones choose by themselves."""
    for module in model.modules():
        if isinstance(module, Backbone):
            module.stem.register_forward_pre_hook(lambda _, x: x[0].contiguous())
        elif isinstance(module, GroupedAttention | ChannelLayerNorm):
            module.register_forward_hook(lambda _, __, out: out.contiguous())


def for_inference(model: Any) -> None:
    """Fold what can be folded."""
    optimize_for_inference(model)
    if hasattr(getattr(model, 'backbone', None), 'switch_to_deploy'):
        model.backbone.switch_to_deploy()
    if type(model).__name__ == 'TimmClassifier':
        from timm.utils import reparameterize_model

        reparameterize_model(model.model, inplace=True)
    for owner in list(model.modules()):
        for name, child in owner.named_children():
            if isinstance(child, Swish):  # the same function, in one pass over memory
                setattr(owner, name, nn.SiLU(inplace=True))
    for owner in [each for each in model.modules() if isinstance(each, nn.Sequential)]:
        for (_, conv), (name, norm) in pairwise(list(owner.named_children())):
            if type(norm) is nn.BatchNorm2d and fold_backward(conv, norm):
                setattr(owner, name, nn.Identity())
