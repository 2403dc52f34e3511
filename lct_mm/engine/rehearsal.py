"""Rehearses a training run for ``train --dry-run``, and projects the whole run from that."""

import math
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean
from time import monotonic
from typing import Any

import torch
from mmengine.dist import all_gather_object, is_main_process
from mmengine.hooks import Hook
from torch.utils.data import DataLoader

from ..common.errors import InputError
from ..common.process import peak_memory_bytes
from .hooks.short_runs import refresh_statistics
from .runner import LcTRunner
from .timetable import Work

#: The fewest batches that are timed, in training and in validation.
TIMED_BATCHES = 8
#: The first batches are slow, because kernels are chosen and memory is allocated.
WARM_UP_BATCHES = 3
#: A checkpoint holds every logged value of every step so far, with its count.
LOGGED_VALUE_BYTES = 20


@dataclass(frozen=True)
class Projection:
    """What a whole run is expected to need."""

    hours: float
    #: The steps that are left, and the seconds that one takes.
    steps: int
    step_seconds: float
    #: The part of ``hours`` that goes to validation and checkpoints.
    validation_hours: float
    #: Of the process that needs most, with its data workers. None if the system does not tell.
    memory_bytes: int | None
    #: Of the GPU that needs most. None on a CPU.
    gpu_memory_bytes: int | None
    #: The most that the checkpoints take at one time, and the room that their disk has.
    disk_bytes: int
    free_disk_bytes: int


def rehearse(runner: LcTRunner, started: float) -> Projection:
    """Take a few steps, validate on a few batches, and save and reload a checkpoint.

    Args:
        runner: A Runner whose work directory is a scratch folder.
        started: The ``monotonic()`` time at which the run began to be set up.
    """
    hook = _RehearsalHook(started)
    runner.register_hook(hook)
    with suppress(_FinishedError):
        runner.train()
    return hook.projection


class _FinishedError(Exception):
    """Leaves the training loop, which has no other way to stop inside an epoch."""


def _batch_counts(loader: DataLoader) -> tuple[int, int]:
    """Return how many batches to leave out of the timing, and how many to time after them.

    Workers prepare batches ahead, which would hide a loader that cannot keep up. They also
    deliver in rounds, so whole rounds are timed.
    """
    workers = max(1, loader.num_workers)
    prepared = loader.num_workers * (loader.prefetch_factor or 0)
    return max(WARM_UP_BATCHES, prepared), workers * math.ceil(TIMED_BATCHES / workers)


def _steady_mean(seconds: list[float], warm_up: int) -> float:
    return fmean(seconds[warm_up:] or seconds[1:] or seconds)


class _FirstBatches:
    """Stands in for a data loader. It yields only the first batches, and times their use."""

    def __init__(self, loader: DataLoader) -> None:
        self.loader, self.dataset = loader, loader.dataset
        self.warm_up, timed = _batch_counts(loader)
        self.count = min(len(loader), self.warm_up + timed)
        self.seconds: list[float] = []

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        self.seconds, mark = [], monotonic()
        for batch in islice(self.loader, self.count):
            yield batch
            self.seconds.append(monotonic() - mark)
            mark = monotonic()

    def whole_pass_seconds(self) -> float:
        unseen = len(self.loader) - self.count
        return sum(self.seconds) + unseen * _steady_mean(self.seconds, self.warm_up)


class _RehearsalHook(Hook):
    """Times the first steps, then does once what the run would do between its epochs."""

    priority = 'VERY_HIGH'  # it takes the run's plan before it changes what other hooks read
    projection: Projection

    def __init__(self, started: float) -> None:
        self.started = started
        self.step_seconds: list[float] = []
        self.epoch_waits: list[float] = []
        self.gpu_peak = 0

    def before_train(self, runner: Any) -> None:
        timetable = runner.timetable
        self.work = timetable.work_from(runner.iter)
        if not self.work.steps:
            raise InputError(
                'This run has finished, so there is nothing to project. Raise --epochs.'
            )
        self.saves = len(timetable.checkpoints)
        self.warm_up, timed = _batch_counts(runner.train_dataloader)
        self.last_step = min(runner.iter + self.warm_up + timed, runner.max_iters)
        # On a small dataset the rehearsal spans epochs, and must not pause between them.
        runner.train_loop.val_begin = math.inf
        timetable.validations, timetable.statistics = [], {}
        if hook := runner.checkpoint_hook:
            hook.interval, hook.save_last = -1, False

    def before_train_epoch(self, runner: Any) -> None:
        self.mark, self.epoch_begins = monotonic(), True
        if not self.step_seconds:
            self.setup_seconds = self.mark - self.started

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        if self.epoch_begins:
            self.epoch_waits.append(monotonic() - self.mark)
            self.mark, self.epoch_begins = monotonic(), False
        if runner.iter + 1 == self.last_step:
            self.last_batch = runner.fresh_statistics_hook.passes(data_batch)

    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self._note_gpu_memory(runner)
        self.step_seconds.append(monotonic() - self.mark)
        self.mark = monotonic()
        if runner.iter + 1 == self.last_step:
            self.projection = self._project(runner)
            raise _FinishedError

    def after_val_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self._note_gpu_memory(runner)

    def _note_gpu_memory(self, runner: Any) -> None:
        if runner.device.startswith('cuda'):  # mmengine's log resets this peak
            torch.cuda.synchronize()
            self.gpu_peak = max(self.gpu_peak, torch.cuda.max_memory_reserved())

    def _project(self, runner: Any) -> Projection:
        step = _steady_mean(self.step_seconds, self.warm_up)
        started = monotonic()
        if self.work.statistics_batches:
            refresh_statistics(runner.bare_model, self.last_batch)
        statistics_batch = monotonic() - started
        checkpoint, saving = _save_checkpoint(runner)
        validation, validation_pass = _validate(runner) if self.work.validations else (0, 0)
        disk = self._disk_bytes(runner, checkpoint)
        memory, gpu_memory = zip(
            *all_gather_object((peak_memory_bytes(), self.gpu_peak)), strict=True
        )
        if is_main_process():
            runner.optim_wrapper.load_state_dict(runner.load_checkpoint(checkpoint)['optimizer'])

        training = Work(steps=step, epochs=self.epoch_waits[-1])
        pauses = Work(0, 0, saving, validation, validation_pass, statistics_batch)
        warming_up = sum(self.step_seconds) - step * len(self.step_seconds)
        seconds = self.setup_seconds + warming_up + self.work.seconds(training)
        return Projection(
            hours=(seconds + self.work.seconds(pauses)) / 3600,
            steps=int(self.work.steps),
            step_seconds=step,
            validation_hours=self.work.seconds(pauses) / 3600,
            memory_bytes=max(memory) if all(memory) else None,
            gpu_memory_bytes=max(gpu_memory) or None,
            disk_bytes=disk,
            free_disk_bytes=shutil.disk_usage(runner.work_dir).free,
        )

    def _disk_bytes(self, runner: Any, checkpoint: Path) -> int:
        hook = runner.checkpoint_hook
        if not (hook and is_main_process()):
            return 0
        # A new checkpoint is written before an old one is deleted.
        kept = min(self.saves, hook.max_keep_ckpts + 1) if hook.max_keep_ckpts > 0 else self.saves
        files = [checkpoint] * kept + list(hook.folder.path.glob('best_*'))
        logged = [name for name in runner.message_hub.log_scalars if name.startswith('train/')]
        history = int(self.work.steps) * len(logged) * LOGGED_VALUE_BYTES
        return sum(file.stat().st_size + history for file in files)


def _save_checkpoint(runner: Any) -> tuple[Path, float]:
    """Save a checkpoint under the name that validation adds its scores to. Returns the time."""
    hook, started = runner.checkpoint_hook, monotonic()
    path = Path(runner.work_dir, 'rehearsal.pth')
    if hook:
        path = hook.folder.file(runner.epoch if hook.by_epoch else runner.iter)
    runner.save_checkpoint(
        str(path.parent),
        path.name,
    )
    return path, monotonic() - started


def _validate(runner: Any) -> tuple[float, float]:
    """Return the seconds of a validation apart from its passes, and the seconds of a whole pass."""
    loop, started = runner.val_loop, monotonic()
    whole_loader = loop.dataloader
    loop.dataloader = batches = _FirstBatches(whole_loader)
    try:
        loop.run()
    finally:
        loop.dataloader = whole_loader
    passes = runner.timetable.validation_passes(runner.iter)
    return monotonic() - started - passes * sum(batches.seconds), batches.whole_pass_seconds()
