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
    """Measure the models, and return the results. The arguments are the command's flags.

    Args:
        models: Backbones' names, configs, work directories or checkpoints.
        modes: Keys of ``MODES``. The default is plain and deploy, or with ``train`` plain and
            eager.
        train: Whether to time a training step, and not inference.
        size: Input sizes as (height, width). The default is each model's own.
        data_root: With ``train``, the dataset from which to load real batches.
        rounds: How often each model is timed.
        profile: Whether to break the time down by part and by operation.
        out: A JSON file to write the results to.

    Returns:
        The JSON file's content: the settings, and in ``rows`` each measurement as a dict.
    """
    if out:
        check_output_path(Path(out), ('.json',), overwrite)
        check_not_an_input([Path(out)], [*models, checkpoint])
    if rounds < 3:
        raise InputError('Quartiles need at least 3 timings. Pass --rounds 3 or more.')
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
    with keep_freed_memory() if train else nullcontext():  # A training run does the same.
        entries = measure.benchmark(candidates, size or [None], modes, timing, rounds, progress)
    rows = [asdict(row) for row, _ in entries]
    for (_, run), row in zip(entries, rows, strict=True):
        if profile or train:
            row['parts'] = profiling.by_part(run, device)
        if profile:
            row['operations'] = profiling.by_operation(run, device)
    conditions = dict(
        machine=measure.describe_hardware(device), torch=str(torch.__version__), **asdict(timing)
    )
    conditions['precision'] = precision or ('auto' if train else 'fp32')
    figures = dict(format_version=FORMAT_VERSION, **conditions, rows=rows)
    if out:
        with atomic_write(Path(out)) as partial:
            partial.write_text(json.dumps(figures, indent=1))
    return figures
