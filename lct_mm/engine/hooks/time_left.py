"""Estimates the time until a run ends, with its validations."""

from time import monotonic
from typing import Any

from mmengine.hooks import Hook

from ..timetable import Work

#: A forward pass takes about this fraction of a training step. It stands in for a measurement.
FORWARD_FRACTION = 1 / 3


class TimeLeftHook(Hook):
    """Replaces the ``eta`` in mmengine's message hub, which counts only training steps.

    The time between steps that is not spent on a validation, such as loading and saving, counts
    as part of the steps.
    """

    priority = 55  # after mmengine's timer hook has set `eta`, and before the log shows it

    def __init__(self) -> None:
        self.steps, self.step_seconds = 0, 0.0
        self.passes, self.validation_seconds = 0, 0.0
        self.last_mark = 0.0
        self.first_step_done = False

    def before_train_epoch(self, runner: Any) -> None:
        self.last_mark = self.last_mark or monotonic()

    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self.steps += 1
        self.step_seconds += self._lap()
        step = self.step_seconds / self.steps
        if not self.first_step_done:  # it starts the workers, so later estimates leave it out
            self.steps, self.step_seconds, self.first_step_done = 0, 0.0, True
        forward = step * FORWARD_FRACTION
        if self.passes:
            validation_pass = self.validation_seconds / self.passes
        elif runner.val_loop is not None:
            images = len(runner.val_dataloader.dataset)
            validation_pass = forward * images / runner.batch_plan.total
        else:
            validation_pass = 0.0
        costs = Work(steps=step, validation_passes=validation_pass, statistics_batches=forward)
        # The work from the previous step includes the validation that may follow this one.
        seconds = runner.timetable.work_from(runner.iter).seconds(costs) - step
        runner.message_hub.update_info('eta', seconds)

    def after_val(self, runner: Any) -> None:
        if self.last_mark:  # a resumed run may validate before its first step
            self.passes += runner.timetable.validation_passes(runner.iter)
            self.validation_seconds += self._lap()

    def _lap(self) -> float:
        started, self.last_mark = self.last_mark, monotonic()
        return self.last_mark - started
