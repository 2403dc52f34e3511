"""Keeps a recipe's total batch and learning rate on any number of processes."""

import os
from dataclasses import dataclass

from mmengine import Config

from ..errors import InputError
from .learning_rate import recipe_batch, scale_lr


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
    """Divide the recipe's batch. One that the user has changed is taken by each process."""
    size = cfg.train_dataloader.get('batch_size', 1)
    passes = cfg.optim_wrapper.get('accumulative_counts', 1)
    if not all(type(each) is int and each > 0 for each in (size, passes)):
        raise InputError(
            f'batch_size ({size}) and accumulative_counts ({passes}) must be positive integers.'
        )
    scaling = cfg.get('auto_scale_lr') or {}
    recipe = recipe_batch(cfg) or 0
    if scaling.get('enable') and not recipe:
        raise InputError(
            '--auto-scale-lr needs the batch that the learning rate is for. '
            'Set auto_scale_lr.base_batch_size in the config.'
        )
    divided = divides_batch(cfg)
    if divided:
        size, passes = nearest_split(recipe, size, processes)
    follows = divided or scaling.get('enable')
    factor = scale_lr(1.0, recipe, size * passes * processes) if follows else 1.0
    return BatchPlan(size, passes, processes, factor)


def process_count() -> int:
    """As torchrun or Slurm tells it, before any process group exists."""
    return int(os.environ.get('WORLD_SIZE') or os.environ.get('SLURM_NTASKS') or 1)


def divides_batch(cfg: Config) -> bool:
    """Whether the config's batch is a total, to be divided among the processes."""
    size = cfg.train_dataloader.get('batch_size', 1)
    total = size * cfg.optim_wrapper.get('accumulative_counts', 1)
    return bool(cfg.get('share_batch')) and total == recipe_batch(cfg)


def nearest_split(total: int, max_size: int, processes: int) -> tuple[int, int]:
    """The batch size and passes that come closest to ``total``; of equals, the larger."""
    each = total / processes
    # An exact total is not worth tiny batches, least of all single images, for BatchNorm's sake.
    largest = min(round(each), max_size)
    smallest = max(2, largest // 4) if largest > 1 else 1
    splits = [(size, max(1, round(each / size))) for size in range(smallest, max_size + 1)]
    return min(splits, key=lambda s: (abs(s[0] * s[1] - each), -s[0] * s[1], -s[0]))
