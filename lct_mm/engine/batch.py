"""Keeps a recipe's total batch and learning rate on any number of processes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from mmengine import Config
from torch import nn

from ..errors import InputError


@dataclass(frozen=True)
class BatchPlan:
    """Each of the processes takes ``passes`` batches of ``size`` for one optimiser step."""

    size: int
    passes: int
    processes: int
    lr_factor: float = 1.0

    @property
    def total(self) -> int:
        return self.size * self.passes * self.processes


def plan_batch(cfg: Config, processes: int) -> BatchPlan:
    """Share out the recipe's batch. One that the user has changed is taken by each process."""
    size = cfg.train_dataloader.get('batch_size', 1)
    passes = cfg.optim_wrapper.get('accumulative_counts', 1)
    if not all(type(each) is int and each > 0 for each in (size, passes)):
        raise InputError(
            f'batch_size ({size}) and accumulative_counts ({passes}) must be positive integers.'
        )
    scaling = cfg.get('auto_scale_lr') or {}
    recipe = scaling.get('base_batch_size', 0)
    if scaling.get('enable') and not recipe:
        raise InputError(
            '--auto-scale-lr needs the batch that the rate is for. '
            'Set auto_scale_lr.base_batch_size in the config.'
        )
    shared = cfg.get('share_batch') and size * passes == recipe
    if shared:
        size, passes = nearest_split(recipe, size, processes)
    factor = size * passes * processes / recipe if shared or scaling.get('enable') else 1.0
    return BatchPlan(size, passes, processes, factor)


def nearest_split(total: int, max_size: int, processes: int) -> tuple[int, int]:
    """The batch size and passes that come closest to ``total``; of equals, the larger."""
    share = total / processes
    # An exact total is not worth tiny batches, least of all single images, for BatchNorm's sake.
    largest = min(round(share), max_size)
    smallest = max(2, largest // 4) if largest > 1 else 1
    splits = [(size, max(1, round(share / size))) for size in range(smallest, max_size + 1)]
    return min(splits, key=lambda s: (abs(s[0] * s[1] - share), -s[0] * s[1], -s[0]))


def step_in_passes(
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
