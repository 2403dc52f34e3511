"""Chooses and checks the device that a model runs on, and its threads and precision."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from mmengine.device import get_device

from .errors import as_input_error
from .process import cpu_has_bf16, usable_cores

#: PyTorch 2.1's kernels give much noisier gradients in bf16 on a CPU. This is a cautious bound.
FIRST_GOOD_CPU_BF16 = '2.6'


def check_device(name: str) -> torch.device:
    """Return the device of that name, or raise an ``InputError`` if it cannot be used.

    In a distributed run, ``'cuda'`` means this process's GPU.
    """
    local_rank = os.environ.get('LOCAL_RANK') or os.environ.get('SLURM_LOCALID')
    failures = RuntimeError, AssertionError, ImportError
    with as_input_error(failures, f'The device {name} cannot be used', 'Pass --device cpu.'):
        if name == 'cuda' and local_rank:
            name = f'cuda:{int(local_rank) % max(1, torch.cuda.device_count())}'
        return torch.zeros(1, device=name).device


def default_device() -> str:
    """Return the device that mmengine would choose, but the CPU for MPS, where detection fails."""
    return 'cpu' if get_device() == 'mps' else get_device()


def limit_threads() -> None:
    """Limit PyTorch's threads to the cores that this process may use.

    PyTorch counts all of the machine's cores, even in a container that is allowed only a few.
    """
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))


def supports_bf16(device: str) -> bool:
    """Return whether the device has native bf16 arithmetic. Elsewhere it is emulated, slowly.

    A CPU also needs PyTorch ``FIRST_GOOD_CPU_BF16`` or later.
    """
    if device.startswith('cuda'):
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device == 'cpu' and cpu_has_bf16() and torch.__version__ >= FIRST_GOOD_CPU_BF16


@contextmanager
def full_fp32(device_type: str) -> Iterator[None]:
    """Inside the block, keep fp32 layers on this device type from using TF32 or bf16 internally.

    That rounding would change the results. PyTorch has two interfaces for it, ``allow_tf32`` and
    ``fp32_precision``, and refuses to read the older one once the newer one has set something else.
    So where both exist, only the newer one is used. On a CPU the GPU's switches are left alone,
    since the ONNX exporter reads them through the older interface.
    """
    backends: Any = torch.backends
    cudnn, matmul = backends.cudnn, backends.cuda.matmul
    on_gpu = device_type == 'cuda'
    switches: list[tuple[Any, str, Any]] = []
    if hasattr(cudnn, 'conv'):
        cpu_layers = backends.mkldnn.conv, backends.mkldnn.matmul
        layers = (cudnn.conv, cudnn.rnn, matmul) if on_gpu else cpu_layers
        switches = [(layer, 'fp32_precision', 'ieee') for layer in layers]
    elif on_gpu:
        switches = [(library, 'allow_tf32', False) for library in (cudnn, matmul)]
    with ExitStack() as restoring:
        for owner, name, exact in switches:
            if (previous := getattr(owner, name)) not in (exact, 'none'):
                restoring.callback(setattr, owner, name, previous)
                setattr(owner, name, exact)
        yield


def bf16_if_native(device: torch.device) -> AbstractContextManager:
    """Return a context that autocasts to bf16 on a device that computes in it natively."""
    if _supports_bf16_cached(str(device)):
        return torch.autocast(device.type, torch.bfloat16)
    return nullcontext()


_supports_bf16_cached = cache(supports_bf16)  # pretraining's optimiser asks for every tensor
