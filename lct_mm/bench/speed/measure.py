"""Measures the size, time and memory of several models.

The models are timed in turn in every round, so that other load on the machine affects all alike.
"""

import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from ...common.errors import library_errors
from ...common.process import CPU_INFO
from ...common.progress import Progress, no_progress
from ...configuration.dummy_data import input_channels
from . import preparation
from .candidates import Candidate
from .modes import PreparedModel, TimingOptions, prepare

WARM_UP_CALLS = 3


@dataclass
class Measurement:
    """The results for one model, at one input size and in one mode."""

    model: str
    mode: str
    size: tuple[int, int]
    parameters: int
    #: The network's multiply-accumulates, for one image's forward pass.
    macs: int
    #: The median time of one call.
    milliseconds: float = 0
    #: The first and third quartiles of that time.
    quartiles: tuple[float, float] = (0, 0)
    images_a_second: float = 0
    #: The speed-up over the same model in mode plain: the median of the rounds' ratios.
    times_plain: float | None = None
    #: The peak memory of a call's tensors, not counting weights and input. It is None for exported
    #: models and CUDA graphs, which keep their own memory pools.
    peak_bytes: int | None = None
    #: The precision of a training step. It is None for inference.
    precision: str | None = None


def benchmark(
    candidates: Sequence[Candidate],
    sizes: Sequence[tuple[int, int] | None],
    modes: list[str],
    timing: TimingOptions,
    rounds: int,
    progress: Progress = no_progress,
) -> list[tuple[Measurement, PreparedModel]]:
    """Measure every candidate at every size and in every mode.

    Args:
        candidates: The models.
        sizes: Input sizes as (height, width). None stands for each model's default size.
        modes: Keys of ``options.MODES``.
        timing: The device, the batch size and the precision, and whether to time training.
        rounds: How often each call is timed. It must be at least 2.
        progress: Reports the progress of preparing and of timing.

    Returns:
        Each measurement with its prepared model, ordered by candidate, then size, then mode.
    """
    timing.check(modes)
    entries = []
    cases = [(candidate, size) for candidate in candidates for size in sizes]
    for candidate, wanted in progress(cases, 'Preparing', len(cases)):
        model = candidate.model.build()
        size = wanted or candidate.own_size(model)
        for mode in modes:
            cause = f'{candidate.name} does not run in mode {mode} at {size[0]}×{size[1]}'
            with library_errors(cause, 'Choose another size, precision or mode.'):
                run = prepare(candidate, model, size, mode, timing)
                for _ in range(WARM_UP_CALLS):
                    run.call()
                if mode == modes[0]:
                    parameter_count = sum(parameter.numel() for parameter in model.parameters())
                    mac_count = macs(model, size)
            precision = run.step.precision if run.step else None
            row = Measurement(
                candidate.name, mode, size, parameter_count, mac_count, precision=precision
            )
            entries.append((row, run))

    times_by_entry: list[list[float]] = [[] for _ in entries]
    for _ in progress(range(rounds), 'Timing', rounds):
        for (_, run), times in zip(entries, times_by_entry, strict=True):
            times.append(time_call(run.call, timing.device))
    for index, (row, run) in enumerate(entries):
        times = times_by_entry[index]
        first, median, third = (
            1e3 * seconds for seconds in statistics.quantiles(times, method='inclusive')
        )
        row.milliseconds = median
        row.quartiles = first, third
        row.images_a_second = 1e3 * timing.batch / median
        if 'plain' in modes:
            # The modes of one candidate at one size are consecutive entries.
            first_mode_index = index - index % len(modes)
            plain_times = times_by_entry[first_mode_index + modes.index('plain')]
            row.times_plain = statistics.median(
                plain / seconds for plain, seconds in zip(plain_times, times, strict=True)
            )
        if run.image is None and row.mode != 'graphs':
            row.peak_bytes = peak_bytes(run.call, timing.device)
    return entries


def macs(model: Any, size: tuple[int, int]) -> int:
    """Return the multiply-accumulates of one forward pass on one image of this (height, width).

    Attention is computed explicitly, because PyTorch's counter ignores the CPU's fused kernel. Of a
    two-stage detector, only the backbone and the neck are counted.
    """
    image = torch.zeros(1, input_channels(model), *size)
    with (
        torch.no_grad(),
        preparation.explicit_attention(preparation.kernel_holders(model)),
        FlopCounterMode(display=False) as counter,
    ):
        if hasattr(model, 'roi_head'):
            model.extract_feat(image)
        else:
            model(image)
    return counter.get_total_flops() // 2


def synchronized_time(device: str) -> float:
    """Wait for a GPU to finish its queued work, then return ``time.perf_counter()``."""
    if device.startswith('cuda'):
        torch.cuda.synchronize(device)
    return time.perf_counter()


def time_call(call: Callable[[], Any], device: str) -> float:
    """Return the seconds that one call takes, including its work on the GPU."""
    start = synchronized_time(device)
    call()
    return synchronized_time(device) - start


def peak_bytes(call: Callable[[], Any], device: str) -> int:
    """Return the peak bytes that tensors take during one call, beyond what was allocated before."""
    if device.startswith('cuda'):
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return torch.cuda.max_memory_allocated(device) - before
    with profiler(device, profile_memory=True) as profile:
        call()
    events = [event for event in profile.kineto_results.events() if event.name() == '[memory]']
    return max(accumulate(event.nbytes() for event in events), default=0)


def profiler(device: str, **options: Any) -> Any:
    """Return PyTorch's profiler for this device, as a context manager."""
    os.environ.setdefault('KINETO_LOG_LEVEL', '6')  # Otherwise Kineto logs each start and stop.
    if device.startswith('cuda'):
        options['use_device'] = 'cuda'
    return torch.autograd.profiler.profile(use_kineto=True, **options)


def describe_hardware(device: str) -> str:
    """Return the GPU's name, or the CPU's name and PyTorch's number of threads."""
    if device.startswith('cuda'):
        return torch.cuda.get_device_name(device)
    names = re.findall(r'model name\s*: (.*)', CPU_INFO.read_text()) if CPU_INFO.exists() else []
    threads = torch.get_num_threads()
    cpu_name = names[0] if names else platform.processor()
    return f'{cpu_name}, {threads} {"threads" if threads > 1 else "thread"}'
