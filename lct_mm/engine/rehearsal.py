"""Runs a few steps for ``train --dry-run``, and estimates the whole run's needs from them."""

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
    """The time, memory and disk space that a whole run is expected to need."""

    #: The time until the run ends.
    hours: float
    #: The number of training steps that are left.
    steps: int
    #: The time of one training step.
    step_seconds: float
    #: The part of ``hours`` that goes to validation and checkpoints.
    validation_hours: float
    #: The peak memory of the largest process with its data workers, or None if it is unknown.
    memory_bytes: int | None
    #: The peak memory of the GPU that needs most, or None on a CPU.
    gpu_memory_bytes: int | None
    #: The most disk space that the checkpoints take at one time.
    disk_bytes: int
    #: The free space on the disk of the work directory.
    free_disk_bytes: int


def rehearse(runner: LcTRunner, started: float) -> Projection:
    """Take a few steps, validate on a few batches, and save and reload a checkpoint.

    Args:
        runner: A Runner whose work directory is a scratch folder.
        started: The ``monotonic()`` time at which the run began to be set up.

    Returns:
        The whole run's needs, estimated from those measurements.
    """
    hook = _RehearsalHook(started)
    runner.register_hook(hook)
    with suppress(_FinishedError):
        runner.train()
    return hook.projection


class _FinishedError(Exception):
    """Raised to leave the training loop, which has no other way to stop inside an epoch."""


def _batch_counts(loader: DataLoader) -> tuple[int, int]:
    """Return how many batches to leave out of the timing, and how many to time after them.

    Workers prepare batches ahead, which would hide a loader that cannot keep up. They also
    deliver in rounds, so whole rounds are timed.
    """
    workers = max(1, loader.num_workers)
    prepared = loader.num_workers * (loader.prefetch_factor or 0)
    return max(WARM_UP_BATCHES, prepared), workers * math.ceil(TIMED_BATCHES / workers)


def _steady_mean(seconds: list[float], warm_up: int) -> float:
    """Return the mean time after the first ``warm_up`` batches.

    If no batch comes after those, only the first batch is left out, unless it is the only one.
    """
    return fmean(seconds[warm_up:] or seconds[1:] or seconds)


class _FirstBatches:
    """Stands in for a data loader. It yields only the first batches, and times their use."""

    def __init__(self, loader: DataLoader) -> None:
        self.loader = loader
        self.dataset = loader.dataset
        self.warm_up, timed = _batch_counts(loader)
        self.count = min(len(loader), self.warm_up + timed)
        self.seconds: list[float] = []

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        self.seconds = []
        mark = monotonic()
        for batch in islice(self.loader, self.count):
            yield batch
            self.seconds.append(monotonic() - mark)
            mark = monotonic()

    def whole_pass_seconds(self) -> float:
        """Return the estimated time of one pass over all the batches of the real loader."""
        unseen = len(self.loader) - self.count
        return sum(self.seconds) + unseen * _steady_mean(self.seconds, self.warm_up)


class _RehearsalHook(Hook):
    """Times the first steps, then does once what the run would do between its epochs."""

    # This hook runs first, because it changes the timetable that the other hooks read.
    priority = 'VERY_HIGH'
    projection: Projection

    def __init__(self, started: float) -> None:
        self.started = started
        self.step_seconds: list[float] = []
        #: For each epoch, the seconds until its first batch arrived.
        self.epoch_waits: list[float] = []
        self.gpu_peak = 0

    def before_train(self, runner: Any) -> None:
        """Record the real run's work, and then turn off its validations and checkpoints."""
        timetable = runner.timetable
        self.work = timetable.work_from(runner.iter)
        if not self.work.steps:
            raise InputError(
                'This run has finished, so there is nothing to project. Raise --epochs.'
            )
        self.checkpoint_count = len(timetable.checkpoint_steps)
        self.warm_up, timed = _batch_counts(runner.train_dataloader)
        self.last_step = min(runner.iter + self.warm_up + timed, runner.max_iters)
        # On a small dataset the rehearsal spans epochs, and must not pause between them.
        runner.train_loop.val_begin = math.inf
        timetable.validation_steps = []
        timetable.statistics_batches = {}
        if hook := runner.checkpoint_hook:
            hook.interval, hook.save_last = -1, False

    def before_train_epoch(self, runner: Any) -> None:
        self.mark = monotonic()
        self.epoch_begins = True
        if not self.step_seconds:
            self.setup_seconds = self.mark - self.started

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        if self.epoch_begins:
            self.epoch_waits.append(monotonic() - self.mark)
            self.mark = monotonic()
            self.epoch_begins = False
        if runner.iter + 1 == self.last_step:
            self.last_batch = runner.fresh_statistics_hook.split_batch(data_batch)

    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self._record_gpu_peak(runner)
        self.step_seconds.append(monotonic() - self.mark)
        self.mark = monotonic()
        if runner.iter + 1 == self.last_step:
            self.projection = self._project(runner)
            raise _FinishedError

    def after_val_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self._record_gpu_peak(runner)

    def _record_gpu_peak(self, runner: Any) -> None:
        """Keep the highest GPU memory so far, because mmengine's log resets PyTorch's peak."""
        if runner.device.startswith('cuda'):
            torch.cuda.synchronize()
            self.gpu_peak = max(self.gpu_peak, torch.cuda.max_memory_reserved())

    def _project(self, runner: Any) -> Projection:
        """Time a BatchNorm refresh, a save and a validation, and estimate the whole run.

        The saved checkpoint is also loaded again, to check that the run could be resumed.
        """
        step_seconds = _steady_mean(self.step_seconds, self.warm_up)
        started = monotonic()
        if self.work.statistics_batches:
            refresh_statistics(runner.bare_model, self.last_batch)
        statistics_seconds = monotonic() - started
        checkpoint, save_seconds = _save_checkpoint(runner)
        overhead_seconds, pass_seconds = _validate(runner) if self.work.validations else (0, 0)
        disk_bytes = self._disk_bytes(runner, checkpoint)
        peaks_by_process = all_gather_object((peak_memory_bytes(), self.gpu_peak))
        memory, gpu_memory = zip(*peaks_by_process, strict=True)
        if is_main_process():
            runner.optim_wrapper.load_state_dict(runner.load_checkpoint(checkpoint)['optimizer'])

        training_costs = Work(steps=step_seconds, epochs=self.epoch_waits[-1])
        pause_costs = Work(
            checkpoints=save_seconds,
            validations=overhead_seconds,
            validation_passes=pass_seconds,
            statistics_batches=statistics_seconds,
        )
        warm_up_seconds = sum(self.step_seconds) - step_seconds * len(self.step_seconds)
        training_seconds = self.setup_seconds + warm_up_seconds + self.work.seconds(training_costs)
        pause_seconds = self.work.seconds(pause_costs)
        return Projection(
            hours=(training_seconds + pause_seconds) / 3600,
            steps=int(self.work.steps),
            step_seconds=step_seconds,
            validation_hours=pause_seconds / 3600,
            memory_bytes=max(memory) if all(memory) else None,
            gpu_memory_bytes=max(gpu_memory) or None,
            disk_bytes=disk_bytes,
            free_disk_bytes=shutil.disk_usage(runner.work_dir).free,
        )

    def _disk_bytes(self, runner: Any, checkpoint: Path) -> int:
        """Return the most disk space that the run's periodic and best checkpoints take at once."""
        hook = runner.checkpoint_hook
        if not (hook and is_main_process()):
            return 0
        kept = self.checkpoint_count
        if hook.max_keep_ckpts > 0:
            # A new checkpoint is written before an old one is deleted.
            kept = min(kept, hook.max_keep_ckpts + 1)
        files = [checkpoint] * kept + list(hook.folder.path.glob('best_*'))
        logged = [name for name in runner.message_hub.log_scalars if name.startswith('train/')]
        history = int(self.work.steps) * len(logged) * LOGGED_VALUE_BYTES
        return sum(file.stat().st_size + history for file in files)


def _save_checkpoint(runner: Any) -> tuple[Path, float]:
    """Save a checkpoint, and return its path and the seconds that saving took.

    The file is named as a periodic checkpoint, so that the validation adds its scores to it.
    """
    hook = runner.checkpoint_hook
    started = monotonic()
    path = Path(runner.work_dir, 'rehearsal.pth')
    if hook:
        path = hook.folder.file(runner.epoch if hook.by_epoch else runner.iter)
    runner.save_checkpoint(str(path.parent), path.name)
    return path, monotonic() - started


def _validate(runner: Any) -> tuple[float, float]:
    """Validate on the first few batches, and time that.

    Returns:
        The seconds spent outside the batches, such as on the metrics, and the estimated seconds of
        one pass over the whole validation split.
    """
    loop = runner.val_loop
    started = monotonic()
    whole_loader = loop.dataloader
    loop.dataloader = batches = _FirstBatches(whole_loader)
    try:
        loop.run()
    finally:
        loop.dataloader = whole_loader
    passes = runner.timetable.validation_passes(runner.iter)
    return monotonic() - started - passes * sum(batches.seconds), batches.whole_pass_seconds()
