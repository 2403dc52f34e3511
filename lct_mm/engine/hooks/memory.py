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
from ...common.out_of_memory import SMALLER_BATCH_ADVICE

#: The memory is measured on this many images, and then scaled to the real batch.
PROBE_BATCH = 2


class CpuMemoryHook(Hook):
    """Estimates the memory of the first step, and refuses a batch that cannot fit.

    Linux would kill such a process without any message. A batch that barely fits gets a warning.
    ``pass_size`` is the number of images in one forward pass.
    """

    def __init__(self, pass_size: int) -> None:
        self.pass_size = pass_size
        self.checked = False

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: dict) -> None:
        """Before the first step, estimate its memory. Raise if it cannot fit, or warn if barely."""
        if self.checked:
            return
        self.checked = True
        batch = min(self.pass_size, len(data_batch['inputs']))
        free = free_bytes()
        if batch <= PROBE_BATCH or free is None:
            return
        probe = {key: values[:PROBE_BATCH] for key, values in data_batch.items()}
        model = getattr(runner.model, 'module', runner.model)
        needed = activation_bytes(model, probe) * batch / PROBE_BATCH
        figures = (
            f'A batch of {batch} needs over {needed / 1e9:.1f} GB; {free / 1e9:.1f} GB is free.'
        )
        if needed > free:
            raise InputError(f'Not enough memory. {figures} {SMALLER_BATCH_ADVICE}')
        if needed > free * 2 / 3:
            runner.logger.warning(
                f'{figures} If the run is killed, memory ran out. {SMALLER_BATCH_ADVICE}'
            )


def activation_bytes(model: nn.Module, data_batch: dict) -> int:
    """Return the bytes that a forward pass saves for the backward pass, apart from the weights.

    This is a lower bound on the memory of a training step.
    """
    model, data_batch = copy.deepcopy((model, data_batch))  # The real BatchNorms must not change.
    sizes = {}

    def record(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        sizes[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()

    with _preserve_random_state(), torch.autograd.graph.saved_tensors_hooks(record, lambda t: t):
        model(**model.data_preprocessor(data_batch, True), mode='loss')  # type: ignore[operator]
    weight_addresses = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}
    return sum(size for address, size in sizes.items() if address not in weight_addresses)


@contextmanager
def _preserve_random_state() -> Iterator[None]:
    """Restore the random state of Python, NumPy and PyTorch after the block.

    Batch augmentations draw from all three.
    """
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng([]):
        yield
    random.setstate(python_state)
    np.random.set_state(numpy_state)


def free_bytes() -> int | None:
    """Return the free memory plus swap on Linux, capped at a container's limit.

    Returns None on other systems, which page to disk instead of killing the process.
    """
    meminfo = Path('/proc/meminfo')
    container_limit = Path('/sys/fs/cgroup/memory.max')
    if not meminfo.exists():
        return None
    kilobytes = re.findall(r'^(?:MemAvailable|SwapFree): +(\d+)', meminfo.read_text(), re.M)
    free = 1024 * sum(map(int, kilobytes))
    limit = container_limit.read_text().strip() if container_limit.exists() else ''
    return min(free, int(limit)) if limit.isdigit() else free
