"""Trains several backbones or configs under one recipe, and ranks them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from mmengine import Config

from ..bench.compare import plots, tables
from ..bench.compare.planning import plan_runs
from ..bench.compare.ranking import Ranking, train_and_rank
from ..bench.compare.tuning import tune_learning_rate
from ..bench.speed import measure
from ..common.devices import check_device, default_device
from ..common.errors import InputError, abbreviate
from ..common.out_of_memory import diagnose
from ..configuration.options import TrainOptions

#: This empty file marks a folder as a comparison's, whose files may be replaced.
MARKER_FILE = '.lct-mm-comparison'


@dataclass(frozen=True)
class Comparison:
    """The outcome of :func:`compare`."""

    #: One ranking for each dataset and protocol.
    rankings: list[Ranking]
    #: How the latencies were measured.
    timing: str
    #: The number of runs, including those that failed.
    runs: int
    #: A line for each run that failed.
    failures: list[str]


def compare(
    models: Sequence[str],
    *,
    backbones: Sequence[str] = (),
    seeds: Sequence[int] = (0, 1, 2),
    pretrained: bool = False,
    out_dir: str | Path = 'work_dirs/compare',
    device: str | None = None,
    tune_lr: bool = False,
    announce: Callable[[str, Path], None] = lambda *_: None,
    **flags: Any,
) -> Comparison:
    """Train and score each model with each seed, and write the tables and plots of the ranking.

    Args:
        models: Configs, or work directories of finished runs.
        backbones: Backbones to put into the one config, in turn.
        seeds: Each model is trained once with each of these seeds.
        pretrained: Whether to start from public weights, and not from scratch.
        out_dir: The folder for the runs and the results. A stopped comparison resumes there.
        device: The device to run on. The default is a GPU if there is one.
        tune_lr: Whether to search for each model's best learning rate first.
        announce: Called with each run's title, such as ``'Run 2 of 6'``, and its work directory.
        **flags: Fields of :class:`TrainOptions`, which apply to every run.

    Returns:
        The rankings, and a description of each run that failed.
    """
    folder = Path(out_dir)
    device = str(check_device(device or default_device()))
    if folder.exists() and any(folder.iterdir()) and not (folder / MARKER_FILE).exists():
        raise InputError(f'{folder} holds other files than a comparison. Give a new --out-dir.')

    def tune(name: str, cfg: Config, model_folder: Path) -> Config:
        _mark_as_comparison(folder)
        return tune_learning_rate(
            name, cfg, model_folder, device, lambda run: announce('Tuning', run.work_dir)
        )

    options = TrainOptions(**flags)
    runs = plan_runs(
        models, backbones, seeds, folder, options, pretrained, tune if tune_lr else None
    )
    if dropped := tables.listed_models(folder) - {run.name for run in runs}:
        raise InputError(
            f'The tables in {folder} would lose {abbreviate(sorted(dropped))}. Give those too, or '
            'another --out-dir.'
        )
    _mark_as_comparison(folder)
    numbers = count(1)
    rankings, errors = train_and_rank(
        runs, device, lambda run: announce(f'Run {next(numbers)} of {len(runs)}', run.work_dir)
    )
    failures = [f'{run.work_dir} failed: {_describe_failure(error)}' for run, error in errors]
    timing = (
        'Scores are the mean ± standard deviation over the seeds. Latency is the median and the '
        f'quartiles for one image in deploy mode, on {measure.describe_hardware(device)}.'
    )
    if rankings:
        tables.write_tables(rankings, timing, failures, folder)
        for old_plot in folder.glob('comparison_[0-9]*.png'):
            old_plot.unlink()
        for number, ranking in enumerate(rankings, 1):
            plots.draw_ranking(ranking, folder / f'comparison_{number}.png')
    return Comparison(rankings, timing, len(runs), failures)


def _mark_as_comparison(folder: Path) -> None:
    """Create the folder if it is missing, and put the marker file into it."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER_FILE).touch()


def _describe_failure(error: Exception) -> str:
    """Return one line on why a run failed: advice if memory ran out, else the message's end."""
    text = str(error) if isinstance(error, InputError) else repr(error)
    return diagnose(error) or ' '.join(text.split())[-400:]
