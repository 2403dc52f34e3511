"""Makes resuming an iteration-based run fast.

To reach the resumed iteration, mmengine loads, augments and discards every earlier batch. The two
public functions here avoid that, and must be used together.
"""

import inspect
from itertools import chain, islice, repeat
from typing import Any

from mmengine.dataset import InfiniteSampler
from mmengine.runner import BaseLoop, IterBasedTrainLoop
from torch.utils.data import DataLoader


def skip_samples(loader: DataLoader, steps: int) -> None:
    """Advance the sampler by ``steps`` batches, so that those batches are not loaded again.

    Call this before the loop starts its workers. It does nothing if mmengine would not replay this
    loader's batches.
    """
    if _replays_batches(loader):
        batches: Any = loader.batch_sampler
        sampler = batches.sampler
        done = steps * batches.batch_size
        sampler.indices = islice(sampler.indices, done, None)


def skip_replay(loop: BaseLoop) -> None:
    """Give the loop placeholders to discard on resuming, in place of real batches.

    ``skip_samples`` has already advanced the sampler past those batches.
    """
    if isinstance(loop, IterBasedTrainLoop) and _replays_batches(loop.dataloader):
        loop.dataloader_iterator = chain(repeat(None, loop.iter), loop.dataloader_iterator)


def _replays_batches(loader: DataLoader) -> bool:
    """Return whether the loader has an ``InfiniteSampler`` whose batches mmengine would replay."""
    replays = 'Advance dataloader' in inspect.getsource(IterBasedTrainLoop.run)
    skips_by_itself = hasattr(InfiniteSampler, 'skip')  # mmengine's maintained fork has this.
    sampler = getattr(loader.batch_sampler, 'sampler', None)
    return replays and not skips_by_itself and isinstance(sampler, InfiniteSampler)
