"""Gradient accumulation: one optimiser step from several forward and backward passes."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import nn


def accumulated_train_step(
    train_step: Callable, model: nn.Module, size: int, data: dict, optim_wrapper: Any
) -> dict[str, torch.Tensor]:
    """Take one optimiser step over a batch, by accumulating the gradients of its parts.

    mmengine counts each pass as an iteration. Here the optimiser step is the iteration, so
    schedules, the EMA and ``max_iters`` mean the same however a batch is split.

    Args:
        train_step: The model's original ``train_step``, which is called once for each part.
        model: The model that trains.
        size: The largest number of samples in one pass.
        data: The whole batch.
        optim_wrapper: The optimiser wrapper, with ``accumulative_counts`` set.

    Returns:
        Each logged value, averaged over the passes.
    """
    samples = len(data['inputs'])
    passes = math.ceil(samples / size)
    boundaries = [samples * i // passes for i in range(passes + 1)]
    optim_wrapper.initialize_count_status(model, 0, passes)
    logs = [
        train_step({key: data[key][start:end] for key in data}, optim_wrapper=optim_wrapper)
        for start, end in pairwise(boundaries)
    ]
    return {name: torch.stack([log[name].detach() for log in logs]).mean() for name in logs[0]}
