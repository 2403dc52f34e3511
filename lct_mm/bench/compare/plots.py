"""A ranking's pictures: score against cost, and learning curves."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ...common.files import atomic_write
from .ranking import Ranking
from .tables import record


def draw_ranking(ranking: Ranking, path: Path) -> None:
    with matplotlib.rc_context({'text.parse_math': False}):
        figure = Figure((11, 8), layout='constrained')
        (by_time, by_size), (losses, scores) = figure.subplots(2, 2)
        handles = []
        for index, entry in enumerate(ranking.entries):
            row, colour = record(entry), f'C{index}'
            spread = [[max(0, row['mean'] - row['lowest'])], [max(0, row['highest'] - row['mean'])]]
            costs = (entry.cost.milliseconds, entry.cost.parameters / 1e6) if entry.cost else ()
            for axes, cost in zip((by_time, by_size), costs, strict=False):
                axes.errorbar(cost, row['mean'], spread, fmt='o', color=colour, capsize=4)
            handles.append(Patch(color=colour))
            for result in entry.results:
                for axes, curve in ((losses, result.losses), (scores, result.validations)):
                    axes.plot([x for x, _ in curve], [y for _, y in curve], '.-', color=colour)
        by_iteration = ranking.entries[0].training.cfg.train_cfg.get('max_iters')
        for axes, across, up in (
            (by_time, 'latency at batch 1, ms', ranking.metric),
            (by_size, 'parameters, millions', ranking.metric),
            (losses, 'iteration', 'training loss'),
            (scores, 'iteration' if by_iteration else 'epoch', f'validation {ranking.metric}'),
        ):
            axes.set(xlabel=across, ylabel=up, xlim=(0, 1.05 * axes.get_xlim()[1]))
            axes.grid(alpha=0.3)
        figure.suptitle(f'{ranking.title}\n{ranking.verdict}')
        names = [entry.training.name for entry in ranking.entries]
        figure.legend(handles, names, loc='outside lower center', ncols=4)
        with atomic_write(path) as partial:
            figure.savefig(partial, format='png')
