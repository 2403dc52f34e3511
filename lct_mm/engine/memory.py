"""Names the remedy when memory runs out."""

import copy
import re
from pathlib import Path

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor, nn

from ..errors import InputError

REMEDY = (
    'Take the batch in parts: divide train_dataloader.batch_size and multiply '
    "optim_wrapper.accumulative_counts by one number. For SSDLite's 32, which needs about 13 GB, "
    'that is --cfg-options train_dataloader.batch_size=8 optim_wrapper.accumulative_counts=4. '
    'On a GPU, --amp helps too. To score, lower the batch_size of val_ or test_dataloader.'
)

#: What PyTorch says when memory runs out, and what to answer.
SYMPTOMS = {
    "out of memory|can't allocate memory": f'Out of memory. {REMEDY}',
    'killed by signal: Killed': (
        'Out of memory: the system killed a data worker. Lower train_dataloader.num_workers.'
    ),
    'killed by signal: Bus error|unable to allocate shared memory': (
        'The data workers are out of shared memory. Enlarge /dev/shm (in Docker, --shm-size=8g), '
        'or lower train_dataloader.num_workers.'
    ),
}

PROBE_BATCH = 2


def diagnose(error: BaseException) -> str | None:
    """The message for an error that comes from a lack of memory."""
    for each in (error, error.__cause__):
        text = 'out of memory' if isinstance(each, MemoryError) else str(each)
        for symptom, message in SYMPTOMS.items():
            if isinstance(each, MemoryError | RuntimeError) and re.search(symptom, text):
                return message
    return None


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
            raise InputError(f'Not enough memory. {figures} {REMEDY}')
        if needed > free * 2 / 3:
            runner.logger.warning(f'{figures} If the run is killed, memory ran out. {REMEDY}')


def stored_bytes(model: nn.Module, data_batch: dict) -> int:
    """What a forward pass keeps for the backward pass: a floor under a step's memory."""
    model, data_batch = copy.deepcopy((model, data_batch))  # leave the statistics as they are
    sizes = {}

    def record(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        sizes[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()

    with torch.random.fork_rng([]), torch.autograd.graph.saved_tensors_hooks(record, lambda t: t):
        model(**model.data_preprocessor(data_batch, True), mode='loss')  # type: ignore[operator]
    weights = {each.untyped_storage().data_ptr() for each in model.parameters()}
    return sum(size for address, size in sizes.items() if address not in weights)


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
