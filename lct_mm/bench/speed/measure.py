"""Size, time and memory of several runs, taken in turn so that they meet the same load."""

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
from .modes import Run, TimingOptions, prepare

WARM_UP = 3


@dataclass
class Row:
    model: str
    mode: str
    size: tuple[int, int]
    parameters: int
    #: Of the network, for one image's forward pass.
    macs: int
    #: The median of the rounds, and their first and third quartiles.
    milliseconds: float = 0
    quartiles: tuple[float, float] = (0, 0)
    images_a_second: float = 0
    #: The median, over the rounds, of the same model's plain time over this one.
    times_plain: float | None = None
    #: The most that a call's tensors take, beyond weights and input. None where they are pooled.
    peak_bytes: int | None = None
    #: Of a training step.
    precision: str | None = None


def benchmark(
    candidates: Sequence[Candidate],
    sizes: Sequence[tuple[int, int] | None],
    modes: list[str],
    timing: TimingOptions,
    rounds: int,
    progress: Progress = no_progress,
) -> list[tuple[Row, Run]]:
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
                for _ in range(WARM_UP):
                    run.call()
                if mode == modes[0]:
                    counts = sum(each.numel() for each in model.parameters()), macs(model, size)
            precision = run.step.precision if run.step else None
            entries.append((Row(candidate.name, mode, size, *counts, precision=precision), run))

    times: list[list[float]] = [[] for _ in entries]
    for _ in progress(range(rounds), 'Timing', rounds):
        for (_, run), own in zip(entries, times, strict=True):
            own.append(seconds(run.call, timing.device))
    for index, ((row, run), own) in enumerate(zip(entries, times, strict=True)):
        first, median, third = (
            1e3 * each for each in statistics.quantiles(own, method='inclusive')
        )
        row.milliseconds, row.quartiles = median, (first, third)
        row.images_a_second = 1e3 * timing.batch / median
        if 'plain' in modes:
            plain = times[index - index % len(modes) + modes.index('plain')]
            row.times_plain = statistics.median(a / b for a, b in zip(plain, own, strict=True))
        if run.image is None and row.mode != 'graphs':
            row.peak_bytes = peak_bytes(run.call, timing.device)
    return entries


def macs(model: Any, size: tuple[int, int]) -> int:
    """Multiply-accumulates. The counter would take a CPU's fused attention to be free."""
    image = torch.zeros(1, input_channels(model), *size)
    with (
        torch.no_grad(),
        preparation.explicit_attention(preparation.kernel_holders(model)),
        FlopCounterMode(display=False) as counter,
    ):
        model.extract_feat(image) if hasattr(model, 'roi_head') else model(image)
    return counter.get_total_flops() // 2


def now(device: str) -> float:
    if device.startswith('cuda'):
        torch.cuda.synchronize(device)
    return time.perf_counter()


def seconds(call: Callable[[], Any], device: str) -> float:
    start = now(device)
    call()
    return now(device) - start


def peak_bytes(call: Callable[[], Any], device: str) -> int:
    if device.startswith('cuda'):
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return torch.cuda.max_memory_allocated(device) - before
    with profiler(device, profile_memory=True) as profile:
        call()
    events = [each for each in profile.kineto_results.events() if each.name() == '[memory]']
    return max(accumulate(each.nbytes() for each in events), default=0)


def profiler(device: str, **options: Any) -> Any:
    os.environ.setdefault('KINETO_LOG_LEVEL', '6')  # or it announces each start and stop
    if device.startswith('cuda'):
        options['use_device'] = 'cuda'
    return torch.autograd.profiler.profile(use_kineto=True, **options)


def machine(device: str) -> str:
    if device.startswith('cuda'):
        return torch.cuda.get_device_name(device)
    names = re.findall(r'model name\s*: (.*)', CPU_INFO.read_text()) if CPU_INFO.exists() else []
    threads = torch.get_num_threads()
    return f'{names[0] if names else platform.processor()}, {threads} thread{"s" * (threads > 1)}'
