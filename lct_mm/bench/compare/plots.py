"""Plots a ranking: score against cost, and learning curves."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ...common.files import atomic_write
from .ranking import Ranking
from .tables import entry_record


def draw_ranking(ranking: Ranking, path: Path) -> None:
    """Write a PNG of four plots: score against latency and size, training loss and validation."""
    with matplotlib.rc_context({'text.parse_math': False}):
        figure = Figure((11, 8), layout='constrained')
        (by_time, by_size), (losses, scores) = figure.subplots(2, 2)
        handles = []
        for index, entry in enumerate(ranking.entries):
            row = entry_record(entry)
            colour = f'C{index}'
            below = max(0, row['mean'] - row['lowest'])
            above = max(0, row['highest'] - row['mean'])
            if entry.cost:
                for axes, cost in (
                    (by_time, entry.cost.milliseconds),
                    (by_size, entry.cost.parameters / 1e6),
                ):
                    axes.errorbar(
                        cost, row['mean'], [[below], [above]], fmt='o', color=colour, capsize=4
                    )
            handles.append(Patch(color=colour))
            for result in entry.results:
                for axes, curve in ((losses, result.losses), (scores, result.validations)):
                    axes.plot([x for x, _ in curve], [y for _, y in curve], '.-', color=colour)
        by_iteration = ranking.entries[0].training.cfg.train_cfg.get('max_iters')
        for axes, x_label, y_label in (
            (by_time, 'latency at batch 1, ms', ranking.metric),
            (by_size, 'parameters, millions', ranking.metric),
            (losses, 'iteration', 'training loss'),
            (scores, 'iteration' if by_iteration else 'epoch', f'validation {ranking.metric}'),
        ):
            axes.set(xlabel=x_label, ylabel=y_label, xlim=(0, 1.05 * axes.get_xlim()[1]))
            axes.grid(alpha=0.3)
        figure.suptitle(f'{ranking.title}\n{ranking.verdict}')
        names = [entry.training.name for entry in ranking.entries]
        figure.legend(handles, names, loc='outside lower center', ncols=4)
        with atomic_write(path) as partial:
            figure.savefig(partial, format='png')
