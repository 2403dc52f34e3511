"""The devices that models run on."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from mmengine.device import get_device

from .errors import as_input_error
from .process import cpu_has_bf16, usable_cores

#: PyTorch 2.1's kernels give much noisier gradients in bf16 on a CPU. This is a cautious bound.
FIRST_GOOD_CPU_BF16 = '2.6'


def check_device(name: str) -> torch.device:
    failures = RuntimeError, AssertionError, ImportError
    with as_input_error(failures, f'The device {name} cannot be used', 'Pass --device cpu.'):
        return torch.zeros(1, device=name).device


def default_device() -> str:
    """mmengine's choice, except for Apple's MPS, on which detection fails."""
    return 'cpu' if get_device() == 'mps' else get_device()


def limit_threads() -> None:
    """PyTorch counts the machine's cores, also in a container that may use few."""
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))


def supports_bf16(device: str) -> bool:
    """Whether the hardware computes in bf16. PyTorch would emulate it elsewhere, slowly."""
    if device.startswith('cuda'):
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device == 'cpu' and cpu_has_bf16() and torch.__version__ >= FIRST_GOOD_CPU_BF16


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default a GPU rounds the inputs of fp32 convolutions to 10 bits, which moves results."""
    allowed, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = allowed
