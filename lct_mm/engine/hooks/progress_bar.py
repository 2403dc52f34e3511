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

#: The seconds between two refreshes of the bar, and between two plain lines.
BAR_INTERVAL, LINE_INTERVAL = 0.2, 60


@contextmanager
def show_progress(runner: Any, metric: str) -> Iterator[None]:
    """Show a bar in a terminal or a notebook. A log file or a pipe gets plain lines."""
    bar = Progress(
        TextColumn('{task.description:<8}'),
        BarColumn(bar_width=None),
        TaskProgressColumn(),
        TextColumn('{task.fields[status]}', markup=False),
        auto_refresh=False,  # a thread's locks would be forked into the data workers
    )
    with ExitStack() as shown:
        if is_main_process():
            has_bar = bar.console.is_terminal or bar.console.is_jupyter
            runner.register_hook(ProgressHook(bar if has_bar else None, metric, shown))
        yield


class ProgressHook(Hook):
    """The bar takes over the console at the first step, after the lines that describe the run."""

    priority = 57  # after the time left is estimated, and before any pause that follows a step

    def __init__(self, bar: Progress | None, metric: str, shown: ExitStack) -> None:
        self.bar, self.metric, self.shown = bar, metric, shown
        self.status: dict[str, str] = {}
        self.activity, self.steps_done = 'Training', 0
        self.refreshed = self.expected_end = time.monotonic()

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: object = None) -> None:
        if self.bar and not self.bar.tasks:
            self.bar.add_task('Training', total=runner.max_iters, completed=runner.iter, status='')
            self.shown.enter_context(self.bar)
            self.shown.enter_context(console.quiet(self.bar.console.out))
        if self.activity != 'Training':
            self._show(runner, 'Training')

    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self.steps_done = runner.iter + 1
        self.expected_end = time.monotonic() + runner.message_hub.get_info('eta')
        if loss := runner.message_hub.log_scalars.get('train/loss'):
            self.status['loss'] = f'{loss.mean(20):.3f}'
        if self.steps_done in runner.timetable.validations:
            self._show(runner, 'Scoring')
        elif self.steps_done in runner.timetable.checkpoints:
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
        now = time.monotonic()
        # A plain line announces only the long pauses.
        is_news = activity != self.activity and (self.bar or activity == 'Scoring')
        self.activity = activity
        if not is_news and now - self.refreshed < (BAR_INTERVAL if self.bar else LINE_INTERVAL):
            return
        self.refreshed = now
        left = timedelta(seconds=round(max(0, self.expected_end - now)))
        status = '  '.join([f'{left} left', *(' '.join(pair) for pair in self.status.items())])
        if not self.bar:
            steps = f'step {self.steps_done or runner.iter:,} of {runner.max_iters:,}'
            runner.logger.info(f'{activity} at {steps}: {status}')
            return
        for task in self.bar.task_ids:
            self.bar.update(
                task, description=activity, completed=self.steps_done, status=status, refresh=True
            )
