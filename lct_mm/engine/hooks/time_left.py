"""Estimates the time until a run ends, with its validations."""

from time import monotonic
from typing import Any

from mmengine.hooks import Hook

from ..timetable import Work

#: A forward pass takes about this fraction of a training step. It is assumed, not measured.
FORWARD_FRACTION = 1 / 3


class TimeLeftHook(Hook):
    """Replaces the ``eta`` in mmengine's message hub, which counts only training steps.

    The time between steps that is not spent on a validation, such as loading and saving, counts
    as part of the steps.
    """

    # This runs after mmengine's timer hook has set `eta`, and before the log shows it.
    priority = 55

    def __init__(self) -> None:
        self.steps = 0
        self.step_seconds = 0.0
        self.validation_passes = 0
        self.validation_seconds = 0.0
        self.last_mark = 0.0
        self.first_step_done = False

    def before_train_epoch(self, runner: Any) -> None:
        self.last_mark = self.last_mark or monotonic()

    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self.steps += 1
        self.step_seconds += self._lap()
        step_cost = self.step_seconds / self.steps
        if not self.first_step_done:
            # The first step also starts the data workers, so later estimates leave it out.
            self.steps = 0
            self.step_seconds = 0.0
            self.first_step_done = True
        forward_cost = step_cost * FORWARD_FRACTION
        if self.validation_passes:
            pass_cost = self.validation_seconds / self.validation_passes
        elif runner.val_loop is not None:
            images = len(runner.val_dataloader.dataset)
            pass_cost = forward_cost * images / runner.batch_plan.total
        else:
            pass_cost = 0.0
        costs = Work(steps=step_cost, validation_passes=pass_cost, statistics_batches=forward_cost)
        # The work from the previous step includes the validation that may follow this one.
        seconds = runner.timetable.work_from(runner.iter).seconds(costs) - step_cost
        runner.message_hub.update_info('eta', seconds)

    def after_val(self, runner: Any) -> None:
        if self.last_mark:  # A resumed run may validate before its first step.
            self.validation_passes += runner.timetable.validation_passes(runner.iter)
            self.validation_seconds += self._lap()

    def _lap(self) -> float:
        """Return the seconds since the last mark, and set a new mark."""
        started = self.last_mark
        self.last_mark = monotonic()
        return self.last_mark - started
