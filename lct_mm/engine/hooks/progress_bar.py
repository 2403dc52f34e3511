"""Shows what a training run is doing, and how long it has left."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from ...common import console

#: The seconds between two refreshes of the bar.
BAR_INTERVAL = 0.2
#: The seconds between two plain lines, where there is no bar.
LINE_INTERVAL = 60


@contextmanager
def show_progress(runner: Any, metric: str) -> Iterator[None]:
    """Show the progress of the training that runs inside the block, with the latest ``metric``.

    A terminal or a notebook gets a bar. A log file or a pipe gets plain lines.
    """
    bar = Progress(
        TextColumn('{task.description:<8}'),
        BarColumn(bar_width=None),
        TaskProgressColumn(),
        TextColumn('{task.fields[status]}', markup=False),
        auto_refresh=False,  # A refresh thread's locks would be forked into the data workers.
    )
    with ExitStack() as exit_stack:
        if is_main_process():
            has_bar = bar.console.is_terminal or bar.console.is_jupyter
            runner.register_hook(ProgressHook(bar if has_bar else None, metric, exit_stack))
        yield


class ProgressHook(Hook):
    """Reports the run's activity, loss, score and time left, in a bar or as lines of the log.

    The bar takes over the console at the first step, after the lines that describe the run.

    Args:
        bar: The bar to update, or None for plain lines.
        metric: The name of the validation metric to show.
        exit_stack: Closes the bar and gives the console back when the run ends.
    """

    # This runs after TimeLeftHook's estimate, and before any pause that follows a step.
    priority = 57

    def __init__(self, bar: Progress | None, metric: str, exit_stack: ExitStack) -> None:
        self.bar = bar
        self.metric = metric
        self.exit_stack = exit_stack
        self.status: dict[str, str] = {}
        self.activity = 'Training'
        self.steps_done = 0
        self.last_shown = self.expected_end = time.monotonic()

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: object = None) -> None:
        if self.bar and not self.bar.tasks:
            self.bar.add_task('Training', total=runner.max_iters, completed=runner.iter, status='')
            self.exit_stack.enter_context(self.bar)
            self.exit_stack.enter_context(console.quiet(self.bar.console.out))
        if self.activity != 'Training':
            self._show(runner, 'Training')

    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self.steps_done = runner.iter + 1
        self.expected_end = time.monotonic() + runner.message_hub.get_info('eta')
        if loss := runner.message_hub.log_scalars.get('train/loss'):
            self.status['loss'] = f'{loss.mean(20):.3f}'
        if self.steps_done in runner.timetable.validation_steps:
            self._show(runner, 'Scoring')
        elif self.steps_done in runner.timetable.checkpoint_steps:
            self._show(runner, 'Saving')
        else:
            self._show(runner, 'Training')

    def after_val_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self._show(runner, 'Scoring')

    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        if metrics and self.metric in metrics:
            self.status[self.metric.rpartition('/')[2]] = f'{metrics[self.metric]:.3f}'

    def after_train(self, runner: Any) -> None:
        self.expected_end = time.monotonic()
        if self.bar:
            self._show(runner, 'Finished')

    def _show(self, runner: Any, activity: str) -> None:
        """Update the bar or log a line, if the interval has passed or the activity is new."""
        now = time.monotonic()
        # Without a bar, only a validation is announced at once, because it is a long pause.
        must_announce = activity != self.activity and (self.bar or activity == 'Scoring')
        self.activity = activity
        interval = BAR_INTERVAL if self.bar else LINE_INTERVAL
        if not must_announce and now - self.last_shown < interval:
            return
        self.last_shown = now
        left = timedelta(seconds=round(max(0, self.expected_end - now)))
        figures = [f'{name} {value}' for name, value in self.status.items()]
        status = '  '.join([f'{left} left', *figures])
        if not self.bar:
            steps = f'step {self.steps_done or runner.iter:,} of {runner.max_iters:,}'
            runner.logger.info(f'{activity} at {steps}: {status}')
            return
        for task in self.bar.task_ids:
            self.bar.update(
                task, description=activity, completed=self.steps_done, status=status, refresh=True
            )
