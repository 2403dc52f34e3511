"""Resuming by iteration loads and augments every earlier batch, only to throw it away."""

import inspect
from itertools import chain, islice, repeat
from typing import Any

from mmengine.dataset import InfiniteSampler
from mmengine.runner import BaseLoop, IterBasedTrainLoop
from torch.utils.data import DataLoader


def skip_samples(loader: DataLoader, steps: int) -> None:
    """Move the sampler on instead. To be called before the loop starts its workers."""
    if _applies(loader):
        batches: Any = loader.batch_sampler
        sampler = batches.sampler
        done = steps * batches.batch_size
        sampler.indices = islice(sampler.indices, done, None)


def skip_replay(loop: BaseLoop) -> None:
    """Give the loop nothing to throw away."""
    if isinstance(loop, IterBasedTrainLoop) and _applies(loop.dataloader):
        loop.dataloader_iterator = chain(repeat(None, loop.iter), loop.dataloader_iterator)


def _applies(loader: DataLoader) -> bool:
    replays = 'Advance dataloader' in inspect.getsource(IterBasedTrainLoop.run)
    skips_by_itself = hasattr(InfiniteSampler, 'skip')  # as mmengine's maintained fork does
    sampler = getattr(loader.batch_sampler, 'sampler', None)
    return replays and not skips_by_itself and isinstance(sampler, InfiniteSampler)
