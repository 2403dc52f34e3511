"""Keeps a recipe's total batch size and learning rate right on any number of processes."""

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
    """How the images of one optimiser step are divided among processes and forward passes."""

    #: The number of images in one forward pass of one process.
    size: int
    #: The number of passes whose gradients are accumulated for one optimiser step.
    passes: int
    processes: int
    #: The factor by which the config's learning rate is multiplied for this total.
    lr_factor: float = 1.0

    @property
    def total(self) -> int:
        """The number of images in one optimiser step, over all processes."""
        return self.size * self.passes * self.processes


def plan_batch(cfg: Config, processes: int) -> BatchPlan:
    """Return the batch size, gradient accumulation and learning rate factor for a run.

    If :func:`divides_batch` holds, the recipe's total batch is divided among the processes.
    Otherwise each process takes the config's whole batch. The learning rate follows the total if
    the batch is divided, or if ``auto_scale_lr`` is enabled.
    """
    size = cfg.train_dataloader.get('batch_size', 1)
    passes = cfg.optim_wrapper.get('accumulative_counts', 1)
    if not all(type(count) is int and count > 0 for count in (size, passes)):
        raise InputError(
            f'batch_size ({size}) and accumulative_counts ({passes}) must be positive integers.'
        )
    scaling = cfg.get('auto_scale_lr') or {}
    recipe_total = recipe_batch(cfg) or 0
    if scaling.get('enable') and not recipe_total:
        raise InputError(
            '--auto-scale-lr needs the batch that the learning rate is for. '
            'Set auto_scale_lr.base_batch_size in the config.'
        )
    divided = divides_batch(cfg)
    if divided:
        size, passes = nearest_split(recipe_total, size, processes)
    lr_follows_total = divided or scaling.get('enable')
    # A stock config is scaled as mmengine would scale it, which does not count accumulation.
    total = size * processes * (passes if uses_lct_runner(cfg) else 1)
    factor = scale_lr(1.0, recipe_total, total) if lr_follows_total else 1.0
    return BatchPlan(size, passes, processes, factor)


def process_count(launcher: str) -> int:
    """Return how many processes this launcher has started, before any process group exists."""
    variables = dict(pytorch='WORLD_SIZE', slurm='SLURM_NTASKS', mpi='OMPI_COMM_WORLD_SIZE')
    return int(os.environ.get(variables[launcher], 1)) if launcher in variables else 1


def intended_batch(cfg: Config) -> int:
    """Return the total batch size that a config's authors trained with.

    The libraries state the number of GPUs in the file name, as in ``8xb32``. Their
    ``base_batch_size`` is often left over from another config, so the name takes precedence over
    it. A ``base_batch_size`` that was set outside the libraries takes precedence over the name.
    """
    per_process = (cfg.get('train_dataloader') or {}).get('batch_size', 1)
    per_process *= cfg.optim_wrapper.get('accumulative_counts', 1)
    stated = recipe_batch(cfg)
    if stated and cfg.get('lr_follows_batch'):  # `adapt` has checked this batch, or written it.
        return stated
    processes = None
    for path in config_files(cfg):
        if match := re.search(r'(\d+)xb\d+', Path(path).name):
            processes = int(match[1])
    if processes and author_of(cfg, 'base_batch_size') in (None, Author.LIBRARY):
        return processes * per_process
    return stated if stated and stated >= per_process else per_process


def divides_batch(cfg: Config) -> bool:
    """Return True if the config's batch is a total, to be divided among the processes.

    That is so if the config sets ``share_batch``, and its batch size times its accumulation still
    equals the recipe's total.
    """
    size = cfg.train_dataloader.get('batch_size', 1)
    total = size * cfg.optim_wrapper.get('accumulative_counts', 1)
    return bool(cfg.get('share_batch')) and total == recipe_batch(cfg)


def nearest_split(total: int, max_size: int, processes: int) -> tuple[int, int]:
    """Return the batch size and number of passes, for each process, that come closest to a total.

    A tie goes to the larger total, and then to the larger batch size.

    Args:
        total: The wanted number of images in one optimiser step, over all processes.
        max_size: The largest batch size that one pass may have.
        processes: The number of processes.
    """
    per_process = total / processes
    # BatchNorm suffers from tiny batches, above all from single images, so an exact total is not
    # worth them.
    largest = min(round(per_process), max_size)
    smallest = max(2, largest // 4) if largest > 1 else 1
    splits = [(size, max(1, round(per_process / size))) for size in range(smallest, max_size + 1)]

    def rank(split: tuple[int, int]) -> tuple[float, int, int]:
        size, passes = split
        images = size * passes
        return abs(images - per_process), -images, -size

    return min(splits, key=rank)
