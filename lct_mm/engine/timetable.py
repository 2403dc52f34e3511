"""Lists when a run validates and saves, and how much work that leaves after any step."""

import math
from bisect import bisect
from dataclasses import astuple, dataclass
from typing import Any

from mmengine.hooks import CheckpointHook
from mmengine.runner import EpochBasedTrainLoop
from torch import nn

#: After this many steps, the slowest usual BatchNorm, of momentum 0.01, has forgotten its start.
SHORT_RUN = 2000
#: BatchNorm's statistics are measured on the latest batches, up to either of these limits.
MAX_BATCHES, MAX_IMAGES = 16, 512
#: Before the end of a run, they get one batch for this many steps since the last validation,
STEPS_PER_BATCH = 8
#: and at least this many images.
MIN_IMAGES = 32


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
    """The plan of a run whose loops and hooks are built. A ``step`` counts the steps done."""

    def __init__(self, runner: Any) -> None:
        loop = runner.train_loop
        self.model, self.steps = runner.bare_model, runner.max_iters
        self.is_corrected = runner.corrects_short_runs
        self.epoch_steps = len(loop.dataloader) if isinstance(loop, EpochBasedTrainLoop) else None
        self.ema_hooks = [hook for hook in runner.hooks if hasattr(hook, 'ema_model')]
        self.ema_models = [hook.ema_model for hook in self.ema_hooks]
        #: The hooks that score the raw weights after the averaged weights.
        self.raw_scoring_hooks = [
            hook
            for hook in self.ema_hooks
            if getattr(hook, 'evaluate_on_origin', False) and hook.evaluate_on_ema
        ]
        self.validations = self._validation_steps(loop) if runner.val_loop is not None else []
        hook = next((hook for hook in runner.hooks if isinstance(hook, CheckpointHook)), None)
        self.checkpoints = self._checkpoint_steps(hook) if hook else []
        batch_size = getattr(loop.dataloader.batch_sampler, 'batch_size', 1)
        #: For each step after which BatchNorm's statistics are measured, the number of batches.
        self.statistics = self._statistics_batches(batch_size) if self.is_corrected else {}

    def scores_raw_weights(self, step: int) -> bool:
        """Return False where a short run's validation scores only the averaged weights."""
        return step >= self.steps or self.steps > SHORT_RUN or not self.is_corrected

    def scored_models(self, step: int) -> list[nn.Module]:
        """Return the models whose BatchNorm statistics the validation after ``step`` uses."""
        averages = [
            hook.ema_model.module
            for hook in self.ema_hooks
            if hook.ema_model.update_buffers and getattr(hook, 'evaluate_on_ema', True)
        ]
        if averages and not self.scores_raw_weights(step):
            return averages
        return [self.model, *averages]

    def validation_passes(self, step: int) -> int:
        return 2 if self.raw_scoring_hooks and self.scores_raw_weights(step) else 1

    def work_from(self, step: int) -> Work:
        """Return the work that is left once ``step`` steps and their validations are done."""
        validations = self.validations[bisect(self.validations, step) :]
        return Work(
            steps=self.steps - step,
            epochs=math.ceil((self.steps - step) / (self.epoch_steps or self.steps)),
            checkpoints=len(self.checkpoints) - bisect(self.checkpoints, step),
            validations=len(validations),
            validation_passes=sum(map(self.validation_passes, validations)),
            statistics_batches=sum(
                batches * len(self.scored_models(due))
                for due, batches in self.statistics.items()
                if due > step
            ),
        )

    def _validation_steps(self, loop: Any) -> list[int]:
        unit = self.epoch_steps or 1
        last, steps = self.steps // unit, []
        for done in range(max(1, loop.val_begin), last + 1):
            interval = loop.dynamic_intervals[bisect(loop.dynamic_milestones, done + 1) - 1]
            if done == last or done % max(1, interval) == 0:
                steps.append(done * unit)
        return steps

    def _checkpoint_steps(self, hook: CheckpointHook) -> list[int]:
        unit = (self.epoch_steps or self.steps) if hook.by_epoch else 1
        steps: set[int] = set()
        if hook.interval > 0:
            first = hook.save_begin or hook.interval
            steps.update(range(first * unit, self.steps + 1, hook.interval * unit))
        if hook.save_last:
            steps.add(self.steps)
        return sorted(steps)

    def _statistics_batches(self, batch_size: int) -> dict[int, int]:
        most = min(MAX_BATCHES, max(1, MAX_IMAGES // batch_size))
        batches, previous = {}, 0
        for step in sorted({*self.validations, self.steps}):
            if step > SHORT_RUN:
                break
            affordable = max(MIN_IMAGES // batch_size, (step - previous) // STEPS_PER_BATCH, 1)
            wanted = most if step == self.steps else min(most, affordable)
            batches[step], previous = min(wanted, step - previous), step
        return batches
