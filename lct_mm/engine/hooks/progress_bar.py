"""One bar for a whole training, in place of the log's lines."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from ... import console

#: The seconds between two refreshes.
INTERVAL = 0.2
#: The time left goes by the speed over so many seconds, which should span a validation.
SPEED_WINDOW = 3600


@contextmanager
def show_progress(runner: Any, metric: str) -> Iterator[None]:
    """Show the bar in a terminal or a notebook. A log file or a pipe keeps its plain lines."""
    bar = Progress(
        TextColumn('{task.description}'),
        BarColumn(bar_width=None),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn('{task.fields[status]}', markup=False),
        auto_refresh=False,  # a thread's locks would be forked into the data workers
        speed_estimate_period=SPEED_WINDOW,
    )
    with ExitStack() as shown:
        if is_main_process() and (bar.console.is_terminal or bar.console.is_jupyter):
            runner.register_hook(ProgressBarHook(bar, metric, shown))
        yield


class ProgressBarHook(Hook):
    """It takes over the console at the first step, after the lines that describe the run."""

    def __init__(self, bar: Progress, metric: str, shown: ExitStack) -> None:
        self.bar, self.metric, self.shown = bar, metric, shown
        self.status: dict[str, str] = {}
        self.refreshed = 0.0

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: object = None) -> None:
        if not self.bar.tasks:
            self.bar.add_task('Training', total=runner.max_iters, completed=runner.iter, status='')
            self.shown.enter_context(self.bar)
            self.shown.enter_context(console.quiet(self.bar.console.out))

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: object = None, outputs: object = None
    ) -> None:
        if time.monotonic() - self.refreshed > INTERVAL or runner.iter + 1 == runner.max_iters:
            if loss := runner.message_hub.log_scalars.get('train/loss'):
                self.status['loss'] = f'{loss.mean(20):.3f}'
            self._refresh('Training', runner.iter + 1)

    def before_val(self, runner: Any) -> None:
        self._refresh('Scoring ', runner.iter)

    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        if metrics and self.metric in metrics:
            self.status[self.metric.rpartition('/')[2]] = f'{metrics[self.metric]:.3f}'
        self._refresh('Training', runner.iter)

    def _refresh(self, title: str, done: int) -> None:
        status = '  '.join(f'{name} {value}' for name, value in self.status.items())
        for task in self.bar.task_ids:
            self.bar.update(task, description=title, completed=done, status=status, refresh=True)
        self.refreshed = time.monotonic()
