"""Takes one optimiser step in several passes."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import nn


def accumulated_train_step(
    train_step: Callable, model: nn.Module, size: int, data: dict, optim_wrapper: Any
) -> dict[str, torch.Tensor]:
    """Take one optimiser step over ``data``, at most ``size`` samples at a time.

    mmengine counts each pass as an iteration. Here the step is the iteration, so schedules, the
    EMA and ``max_iters`` mean the same however a batch is split.
    """
    count = len(data['inputs'])
    passes = math.ceil(count / size)
    edges = [count * i // passes for i in range(passes + 1)]
    optim_wrapper.initialize_count_status(model, 0, passes)
    losses = [
        train_step({key: data[key][start:end] for key in data}, optim_wrapper=optim_wrapper)
        for start, end in pairwise(edges)
    ]
    return {
        name: torch.stack([each[name].detach() for each in losses]).mean() for name in losses[0]
    }
