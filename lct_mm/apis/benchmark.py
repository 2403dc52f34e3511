"""Measures the size, speed and memory of several models side by side."""

import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from ..bench.speed import measure, profiling
from ..bench.speed.candidates import resolve_candidate
from ..bench.speed.modes import TimingOptions
from ..common.devices import default_device
from ..common.errors import InputError
from ..common.files import atomic_write, check_not_an_input, check_output_path
from ..common.process import keep_freed_memory
from ..common.progress import Progress, no_progress

FORMAT_VERSION = 1


def benchmark(
    models: Sequence[str],
    *,
    modes: Sequence[str] | None = None,
    train: bool = False,
    size: Sequence[tuple[int, int]] | None = None,
    batch_size: int | None = None,
    precision: str | None = None,
    data_root: str | Path | None = None,
    device: str | None = None,
    threads: int | None = None,
    rounds: int = 20,
    checkpoint: str | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    profile: bool = False,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """The figures, as the JSON file ``out`` gets them."""
    if out:
        check_output_path(Path(out), ('.json',), overwrite)
        check_not_an_input([Path(out)], [*models, checkpoint])
    if rounds < 3:
        raise InputError('A spread needs at least 3 --rounds.')
    if data_root and (size or not train):
        raise InputError("--data-root is for --train, at the config's own size. Leave it out.")
    if threads:
        torch.set_num_threads(threads)
    device = device or default_device()
    timing = TimingOptions(
        device, batch_size or (8 if train else 1), precision, train, bool(data_root)
    )
    modes = list(modes or ['plain', 'eager' if train else 'deploy'])
    candidates = [resolve_candidate(name, cfg_options, checkpoint, data_root) for name in models]
    with keep_freed_memory() if train else nullcontext():  # as in a training run
        entries = measure.benchmark(candidates, size or [None], modes, timing, rounds, progress)
    rows = [asdict(row) for row, _ in entries]
    for (_, run), row in zip(entries, rows, strict=True):
        if profile or train:
            row['parts'] = profiling.by_part(run, device)
        if profile:
            row['operations'] = profiling.by_operation(run, device)
    about = dict(machine=measure.machine(device), torch=str(torch.__version__), **asdict(timing))
    about['precision'] = precision or ('auto' if train else 'fp32')
    figures = dict(format_version=FORMAT_VERSION, **about, rows=rows)
    if out:
        with atomic_write(Path(out)) as partial:
            partial.write_text(json.dumps(figures, indent=1))
    return figures
