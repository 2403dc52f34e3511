"""Brings BatchNorm's statistics up to date without changing what a model computes."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn


@torch.no_grad()
def refresh_statistics(model: nn.Module, batches: Iterable[Tensor]) -> None:
    """Measure each norm's input, and move the difference into its scale and shift.

    Distillation's statistics are those of blended images. Fine-tuning normalises by each batch's
    own, and would start from another function.
    """
    seen: dict[nn.BatchNorm2d, list[tuple[Tensor, Tensor]]] = defaultdict(list)

    def record(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        seen[norm].append(torch.var_mean(inputs[0], (0, 2, 3), correction=0))

    norms = [each for each in model.eval().modules() if isinstance(each, nn.BatchNorm2d)]
    handles = [norm.register_forward_pre_hook(record) for norm in norms]
    for batch in batches:
        model(batch)
    for handle in handles:
        handle.remove()

    for norm, records in seen.items():
        variances, means = map(torch.stack, zip(*records, strict=True))
        mean, variance = means.mean(0), variances.mean(0) + means.var(0, correction=0)
        old_mean, old_variance = norm.get_buffer('running_mean'), norm.get_buffer('running_var')
        gain = norm.weight * (old_variance + norm.eps).rsqrt()
        norm.bias.add_(gain * (mean - old_mean))
        norm.weight.copy_(gain * (variance + norm.eps).sqrt())
        old_mean.copy_(mean)
        old_variance.copy_(variance)
