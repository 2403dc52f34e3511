"""Keeps a recipe's total batch and learning rate on any number of processes."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from mmengine import Config

from ..common.errors import InputError
from .learning_rate import recipe_batch, scale_lr
from .origins import Author, author_of, config_files
from .reading import uses_lct_runner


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
    # mmengine's own scaling does not count accumulation.
    total = size * processes * (passes if uses_lct_runner(cfg) else 1)
    factor = scale_lr(1.0, recipe, total) if follows else 1.0
    return BatchPlan(size, passes, processes, factor)


def process_count(launcher: str) -> int:
    """Return how many processes this launcher has started, before any process group exists."""
    variables = dict(pytorch='WORLD_SIZE', slurm='SLURM_NTASKS', mpi='OMPI_COMM_WORLD_SIZE')
    return int(os.environ.get(variables[launcher], 1)) if launcher in variables else 1


def intended_batch(cfg: Config) -> int:
    """Return the total batch that a config's authors trained with.

    The libraries name it in the file, as in ``8xb32``. Their ``base_batch_size`` is often a
    leftover from another config, so that counts only where no name tells.
    """
    per_process = (cfg.get('train_dataloader') or {}).get('batch_size', 1)
    per_process *= cfg.optim_wrapper.get('accumulative_counts', 1)
    stated, processes = recipe_batch(cfg), None
    for path in config_files(cfg):
        if match := re.search(r'(\d+)xb\d+', Path(path).name):
            processes = int(match[1])
    if processes and author_of(cfg, 'base_batch_size') in (None, Author.LIBRARY):
        return processes * per_process
    return stated if stated and stated >= per_process else per_process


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
