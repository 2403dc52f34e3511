"""Brings BatchNorm's statistics up to date without changing what a model computes."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn


@torch.no_grad()
def refresh_statistics(model: nn.Module, batches: Iterable[Tensor]) -> None:
    """Set each BatchNorm's statistics from the batches, without changing the model's outputs.

    The scale and shift of each norm are adjusted to cancel the change. The model is left in eval
    mode.

    Distillation leaves the statistics of blended images. Fine-tuning normalises by each batch's own
    statistics, so without this it would start from a different function.
    """
    batch_statistics: dict[nn.BatchNorm2d, list[tuple[Tensor, Tensor]]] = defaultdict(list)

    def record(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        batch_statistics[norm].append(torch.var_mean(inputs[0], (0, 2, 3), correction=0))

    norms = [module for module in model.eval().modules() if isinstance(module, nn.BatchNorm2d)]
    handles = [norm.register_forward_pre_hook(record) for norm in norms]
    for batch in batches:
        model(batch)
    for handle in handles:
        handle.remove()

    for norm, records in batch_statistics.items():
        variances, means = map(torch.stack, zip(*records, strict=True))
        mean, variance = means.mean(0), variances.mean(0) + means.var(0, correction=0)
        old_mean, old_variance = norm.get_buffer('running_mean'), norm.get_buffer('running_var')
        gain = norm.weight * (old_variance + norm.eps).rsqrt()
        norm.bias.add_(gain * (mean - old_mean))
        norm.weight.copy_(gain * (variance + norm.eps).sqrt())
        old_mean.copy_(mean)
        old_variance.copy_(variance)
