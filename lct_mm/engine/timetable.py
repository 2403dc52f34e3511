"""Lists when a run validates and saves, and how much work that leaves after any step."""

import math
from bisect import bisect
from dataclasses import astuple, dataclass
from typing import Any

from mmengine.hooks import CheckpointHook
from mmengine.runner import EpochBasedTrainLoop
from torch import nn

#: Runs up to this length are short. After this many steps, even a BatchNorm with the slowest usual
#: momentum, 0.01, has forgotten its initial statistics.
SHORT_RUN_STEPS = 2000
#: BatchNorm's statistics are measured on at most this many of the latest batches.
MAX_STATISTICS_BATCHES = 16
#: Fewer batches are used if they would hold more images than this.
MAX_STATISTICS_IMAGES = 512
#: Before the last step, a measurement gets one batch for this many steps since the previous one.
STEPS_PER_STATISTICS_BATCH = 8
#: A measurement gets more batches than that if it needs them to reach this many images.
MIN_STATISTICS_IMAGES = 32


@dataclass(frozen=True)
class Work:
    """An amount of each kind of work in a run, or the seconds that one unit of each kind takes."""

    steps: float = 0
    epochs: float = 0
    checkpoints: float = 0
    validations: float = 0
    #: A validation goes over its images twice if it scores averaged and raw weights.
    validation_passes: float = 0
    #: Forward passes that measure BatchNorm's statistics.
    statistics_batches: float = 0

    def seconds(self, unit_seconds: 'Work') -> float:
        """Return the time that this work takes, given the seconds for one unit of each kind."""
        pairs = zip(astuple(self), astuple(unit_seconds), strict=True)
        return sum(amount * seconds for amount, seconds in pairs)


class Timetable:
    """The steps after which a run validates, saves and measures BatchNorm's statistics.

    A ``step`` is a number of iterations done. The runner's loops and hooks must already be built.
    """

    def __init__(self, runner: Any) -> None:
        loop = runner.train_loop
        self.model = runner.bare_model
        self.total_steps = runner.max_iters
        self.corrects_short_runs = runner.corrects_short_runs
        #: The steps in one epoch, or None if the run counts iterations.
        self.epoch_steps = len(loop.dataloader) if isinstance(loop, EpochBasedTrainLoop) else None
        self.ema_hooks = [hook for hook in runner.hooks if hasattr(hook, 'ema_model')]
        self.ema_models = [hook.ema_model for hook in self.ema_hooks]
        #: The hooks that score the raw weights after the averaged weights.
        self.raw_scoring_hooks = [
            hook
            for hook in self.ema_hooks
            if getattr(hook, 'evaluate_on_origin', False) and hook.evaluate_on_ema
        ]
        self.validation_steps = (
            self._list_validation_steps(loop) if runner.val_loop is not None else []
        )
        hook = next((hook for hook in runner.hooks if isinstance(hook, CheckpointHook)), None)
        self.checkpoint_steps = self._list_checkpoint_steps(hook) if hook else []
        batch_size = getattr(loop.dataloader.batch_sampler, 'batch_size', 1)
        #: For each step after which BatchNorm's statistics are measured, the number of batches.
        self.statistics_batches = (
            self._plan_statistics_batches(batch_size) if self.corrects_short_runs else {}
        )

    def scores_raw_weights(self, step: int) -> bool:
        """Return whether the validation after ``step`` may score the raw weights beside an EMA.

        Under ``short_run_corrections``, a short run does so only at its last step.
        """
        return (
            step >= self.total_steps
            or self.total_steps > SHORT_RUN_STEPS
            or not self.corrects_short_runs
        )

    def scored_models(self, step: int) -> list[nn.Module]:
        """Return the models whose BatchNorm statistics the validation after ``step`` uses."""
        ema_models = [
            hook.ema_model.module
            for hook in self.ema_hooks
            if hook.ema_model.update_buffers and getattr(hook, 'evaluate_on_ema', True)
        ]
        if ema_models and not self.scores_raw_weights(step):
            return ema_models
        return [self.model, *ema_models]

    def validation_passes(self, step: int) -> int:
        """Return how often the validation after ``step`` goes over its images: once or twice."""
        return 2 if self.raw_scoring_hooks and self.scores_raw_weights(step) else 1

    def work_from(self, step: int) -> Work:
        """Return the work that is left once ``step`` steps and their validations are done."""
        validations = self.validation_steps[bisect(self.validation_steps, step) :]
        return Work(
            steps=self.total_steps - step,
            epochs=math.ceil((self.total_steps - step) / (self.epoch_steps or self.total_steps)),
            checkpoints=len(self.checkpoint_steps) - bisect(self.checkpoint_steps, step),
            validations=len(validations),
            validation_passes=sum(map(self.validation_passes, validations)),
            statistics_batches=sum(
                batches * len(self.scored_models(due_step))
                for due_step, batches in self.statistics_batches.items()
                if due_step > step
            ),
        )

    def _list_validation_steps(self, loop: Any) -> list[int]:
        """Return the steps after which the training loop validates, in ascending order."""
        # The loop counts in epochs or in iterations, and `unit` is the steps in one of those.
        unit = self.epoch_steps or 1
        last = self.total_steps // unit
        steps = []
        for done in range(max(1, loop.val_begin), last + 1):
            interval = loop.dynamic_intervals[bisect(loop.dynamic_milestones, done + 1) - 1]
            if done == last or done % max(1, interval) == 0:
                steps.append(done * unit)
        return steps

    def _list_checkpoint_steps(self, hook: CheckpointHook) -> list[int]:
        """Return the steps after which the hook saves a periodic checkpoint, in ascending order."""
        unit = (self.epoch_steps or self.total_steps) if hook.by_epoch else 1
        steps: set[int] = set()
        if hook.interval > 0:
            first = hook.save_begin or hook.interval
            steps.update(range(first * unit, self.total_steps + 1, hook.interval * unit))
        if hook.save_last:
            steps.add(self.total_steps)
        return sorted(steps)

    def _plan_statistics_batches(self, batch_size: int) -> dict[int, int]:
        """Return the number of batches to measure BatchNorm's statistics on, by step.

        They are measured at each validation and at the last step, up to ``SHORT_RUN_STEPS``.
        """
        max_batches = min(MAX_STATISTICS_BATCHES, max(1, MAX_STATISTICS_IMAGES // batch_size))
        min_batches = max(1, MIN_STATISTICS_IMAGES // batch_size)
        batches = {}
        previous_step = 0
        for step in sorted({*self.validation_steps, self.total_steps}):
            if step > SHORT_RUN_STEPS:
                break
            new_steps = step - previous_step
            affordable = max(min_batches, new_steps // STEPS_PER_STATISTICS_BATCH)
            wanted = max_batches if step == self.total_steps else min(max_batches, affordable)
            batches[step] = min(wanted, new_steps)
            previous_step = step
        return batches
