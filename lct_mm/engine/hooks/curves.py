"""Plots a run's training loss and validation score into its work directory."""

import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from mmengine.dist import master_only
from mmengine.hooks import Hook

from ...common.files import atomic_write

CURVES_FILE = 'curves.png'


class CurvesHook(Hook):
    """Plots the loss and ``metric`` after each validation, and at the end of the run."""

    priority = 'LOWEST'  # The logger's hook must have written the score first.

    def __init__(self, metric: str) -> None:
        self.metric = metric

    def after_val_epoch(self, runner: Any, metrics: object = None) -> None:
        if runner.iter < runner.max_iters:
            self.after_train(runner)

    @master_only
    def after_train(self, runner: Any) -> None:
        """Draw the curves from the logs so far, if they hold any loss."""
        losses, scores = read_curves(Path(runner.work_dir), 'loss', self.metric)
        if not losses:
            return
        figure = Figure((10, 3.6))
        figure.subplots_adjust(left=0.07, right=0.98, bottom=0.15, top=0.9)
        score_unit = 'iteration' if runner.cfg.train_cfg.get('max_iters') else 'epoch'
        panels = (
            (losses, 'iteration', 'training loss'),
            (scores, score_unit, f'validation {self.metric}'),
        )
        for axes, (curve, x_label, title) in zip(figure.subplots(1, 2), panels, strict=True):
            axes.plot([x for x, _ in curve], [y for _, y in curve], '.-')
            axes.set(xlabel=x_label, title=title, xlim=(0, None))
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            axes.grid(alpha=0.3)
        with atomic_write(Path(runner.work_dir, CURVES_FILE)) as partial_file:
            figure.savefig(partial_file, format='png')


def read_curves(work_dir: Path, *names: str) -> list[list]:
    """Return the sorted (step, value) pairs of each named scalar in a work directory's logs.

    Where a resumed run has repeated a step, its value replaces the earlier one.
    """
    curves: dict[str, dict[int, float]] = {name: {} for name in names}
    for path in sorted(work_dir.glob('*/vis_data/scalars.json')):
        whole_lines = path.read_text().split('\n')[:-1]  # A killed run may leave half a line.
        for entry in map(json.loads, whole_lines):
            for name in curves.keys() & entry.keys():
                curves[name][entry['step']] = entry[name]
    return [sorted(curve.items()) for curve in curves.values()]
