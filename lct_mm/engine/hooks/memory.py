"""Checks that a training step fits into the memory of a machine without a GPU."""

import copy
import random
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor, nn

from ...common.errors import InputError
from ...common.out_of_memory import SMALLER_BATCH

PROBE_BATCH = 2


class CpuMemoryHook(Hook):
    """Checks that a step can fit, because Linux kills a process that is too big without a word."""

    def __init__(self, pass_size: int) -> None:
        self.pass_size = pass_size
        self.checked = False

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: dict) -> None:
        if self.checked:
            return
        self.checked = True
        batch, free = min(self.pass_size, len(data_batch['inputs'])), free_bytes()
        if batch <= PROBE_BATCH or free is None:
            return
        probe = {key: values[:PROBE_BATCH] for key, values in data_batch.items()}
        model = getattr(runner.model, 'module', runner.model)
        needed = stored_bytes(model, probe) * batch / PROBE_BATCH
        figures = (
            f'A batch of {batch} needs over {needed / 1e9:.1f} GB; {free / 1e9:.1f} GB is free.'
        )
        if needed > free:
            raise InputError(f'Not enough memory. {figures} {SMALLER_BATCH}')
        if needed > free * 2 / 3:
            runner.logger.warning(
                f'{figures} If the run is killed, memory ran out. {SMALLER_BATCH}'
            )


def stored_bytes(model: nn.Module, data_batch: dict) -> int:
    """What a forward pass keeps for the backward pass: a floor under a step's memory."""
    model, data_batch = copy.deepcopy((model, data_batch))  # leave the statistics as they are
    sizes = {}

    def record(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        sizes[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()

    with _same_random_numbers(), torch.autograd.graph.saved_tensors_hooks(record, lambda t: t):
        model(**model.data_preprocessor(data_batch, True), mode='loss')  # type: ignore[operator]
    weights = {each.untyped_storage().data_ptr() for each in model.parameters()}
    return sum(size for address, size in sizes.items() if address not in weights)


@contextmanager
def _same_random_numbers() -> Iterator[None]:
    """Leave the run's random numbers as they were. Batch augmentations draw from all three."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng([]):
        yield
    random.setstate(python_state)
    np.random.set_state(numpy_state)


def free_bytes() -> int | None:
    """Free memory and swap on Linux, within a container's limit. Other systems page instead."""
    meminfo, limit = Path('/proc/meminfo'), Path('/sys/fs/cgroup/memory.max')
    if not meminfo.exists():
        return None
    kilobytes = re.findall(r'^(?:MemAvailable|SwapFree): +(\d+)', meminfo.read_text(), re.M)
    free = 1024 * sum(map(int, kilobytes))
    if limit.exists() and (cap := limit.read_text().strip()).isdigit():
        return min(free, int(cap))
    return free
