"""Trains and scores several models under one recipe, and says which, if any, is best."""

import gc
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from ...analysis.bootstrap import interval
from ...common.config_tree import leaf_datasets
from ...common.errors import InputError
from ...inference.loading import open_model
from ...tasks import get_task
from ..speed import measure
from ..speed.candidates import Candidate
from ..speed.modes import TimingOptions
from .runs import RunResult, TrainingRun, train_and_score

TIMING_ROUNDS = 20

#: A score counts as still rising if it gained more than this fraction of its final value during the
#: last part of the run.
STEEP_GAIN = 0.05
#: That last part, as a fraction of the run.
LAST_PART = 0.2

#: The scores in the paper's Tables 3, 4 and 5, by shipped config, on our metrics' scales.
PAPER_SCORES = {
    'lct_tiny_imagenet': 73.1,
    'lct_small_imagenet': 76.7,
    'lct_base_imagenet': 79.4,
    'ssdlite_lct_small_coco': 0.269,
    'ssdlite_lct_base_coco': 0.314,
    'deeplabv3_lct_small_vocaug': 79.4,
    'deeplabv3_lct_base_vocaug': 81.0,
}


@dataclass
class Entry:
    """One row of a ranking: a model's results with each seed, and its size and speed."""

    training: TrainingRun
    results: list[RunResult] = field(default_factory=list)
    cost: measure.Measurement | None = None

    @property
    def scores(self) -> list[float]:
        """Return the task's main metric for each seed."""
        return [result.scores[get_task(self.training.cfg).metric] for result in self.results]

    @property
    def mean(self) -> float:
        return statistics.mean(self.scores)

    @property
    def is_rising(self) -> bool:
        """Return whether the validation score, over all seeds, still rose steeply at the end.

        It is also True if a seed was not validated early enough to tell.
        """
        final_scores, earlier_scores = [], []
        for curve in (result.validations for result in self.results):
            before = [score for step, score in curve if step <= (1 - LAST_PART) * curve[-1][0]]
            if not before:
                return True
            final_scores.append(curve[-1][1])
            earlier_scores.append(before[-1])
        return sum(final_scores) - sum(earlier_scores) > STEEP_GAIN * sum(final_scores)

    def lead(self, rival: 'Entry') -> tuple[float, float] | None:
        """Return the 95% interval of this entry's mean score minus the rival's.

        The interval comes from resampling the test images in the same way for both. Return None if
        any result lacks the bootstrap's deviations.
        """
        deviations = [result.deviations or [] for result in self.results]
        rival_deviations = [result.deviations or [] for result in rival.results]
        if not all(deviations + rival_deviations):
            return None
        paired = np.mean(deviations, axis=0) - np.mean(rival_deviations, axis=0)
        return interval(self.mean - rival.mean, paired)

    @property
    def papers_score(self) -> float | None:
        """Return the paper's score if this is one of the paper's shipped configs, else None."""
        return PAPER_SCORES.get(self.training.shipped or '')


@dataclass
class Ranking:
    """The entries on one dataset and protocol, best first."""

    entries: list[Entry]
    #: Whether every run on this dataset and protocol has given a score.
    all_succeeded: bool = True

    @property
    def metric(self) -> str:
        return get_task(self.entries[0].training.cfg).metric

    @property
    def title(self) -> str:
        """Return the metric and the test set, as in ``'mIoU on data/camvid'``."""
        dataset = next(leaf_datasets(self.entries[0].training.cfg.test_dataloader.dataset))
        return f'{self.metric} on {dataset.get("data_root") or dataset["type"]}'

    @property
    def verdict(self) -> str:
        """Return a sentence that names the best model, or says why no winner can be named."""
        best, *others = self.entries
        if not others:
            return 'Nothing else was run on this data and protocol.'
        if not self.all_succeeded:
            return 'Some runs failed, so no winner is named.'
        if any(len(entry.scores) < 2 for entry in self.entries):
            return 'One seed shows no spread, so no winner is named.'
        steps = best.results[0].steps
        needed = get_task(best.training.cfg).min_steps
        if steps < needed:
            return (
                f'After {steps:,} steps no winner is named, since the early scores show only who '
                f'starts fastest. Raise --epochs for {needed:,} steps or more.'
            )
        if rising := [entry.training.name for entry in self.entries if entry.is_rising]:
            return (
                f'The validation scores of {", ".join(rising)} have not levelled off, so no winner '
                'is named. Raise --epochs.'
            )
        name = best.training.name
        leads = {entry.training.name: best.lead(entry) for entry in others}
        if close := [rival for rival, lead in leads.items() if lead and lead[0] <= 0]:
            return (
                f'There is no winner: the lead of {name} over {", ".join(close)} could be the '
                'luck of the test images.'
            )
        worst_seed = min(best.scores)
        if rivals := [entry.training.name for entry in others if max(entry.scores) >= worst_seed]:
            return f'No winner: the scores of {name} overlap {", ".join(rivals)}.'
        verdict = f'{name} is best: its worst seed beats every other run'
        if all(leads.values()):
            verdict += ', and its lead is beyond the luck of the test images'
        return f'{verdict}.'


def train_and_rank(
    trainings: Sequence[TrainingRun], device: str, announce: Callable[[TrainingRun], None]
) -> tuple[list[Ranking], list[tuple[TrainingRun, Exception]]]:
    """Train, score and time every run, and rank the models. A failure stops no other run.

    ``announce`` is called with each run before it starts.

    Returns:
        One ranking for each protocol, and each run that failed with its error.
    """
    entries: dict[str, Entry] = {}
    failures = []
    for training in trainings:
        announce(training)
        try:
            result = train_and_score(training, device)
            if (metric := get_task(training.cfg).metric) not in result.scores:
                raise InputError(f'Runs are compared by {metric}. Add it to the test_evaluator.')
        except Exception as error:
            # Any error is reported at the end, so that it does not cost hours of other runs.
            failures.append((training, error.with_traceback(None)))
        else:
            _add_result(entries, training, result)
        gc.collect()
    failed_protocols = {training.protocol for training, _ in failures}
    failures += _measure_costs(list(entries.values()), device)
    protocols = defaultdict(list)
    for entry in sorted(entries.values(), key=lambda entry: -entry.mean):
        protocols[entry.training.protocol].append(entry)
    rankings = [
        Ranking(protocols[protocol], all_succeeded=protocol not in failed_protocols)
        for protocol in dict.fromkeys(training.protocol for training in trainings)
        if protocol in protocols
    ]
    return rankings, failures


def _add_result(entries: dict[str, Entry], training: TrainingRun, result: RunResult) -> None:
    """Add a result to the entry of its recipe, unless that has the same checkpoint already.

    A repeated seed would understate the spread between seeds, so it gets an entry of its own.
    """
    # Each key is more specific than the one before, and is tried if the seed is taken there.
    for detail in ('', training.name, training.work_dir.resolve()):
        entry = entries.setdefault(f'{training.recipe} {detail}', Entry(training))
        if any(Path(added.checkpoint).samefile(result.checkpoint) for added in entry.results):
            return
        if all(added.seed != result.seed for added in entry.results):
            entry.results.append(result)
            return


def _measure_costs(entries: Sequence[Entry], device: str) -> list[tuple[TrainingRun, Exception]]:
    """Set each entry's ``cost``, and return the runs that could not be timed, with their errors.

    An entry that cannot be timed keeps its scores.
    """
    benchmark = partial(
        measure.benchmark, sizes=[None], modes=['deploy'], timing=TimingOptions(device)
    )
    timeable, failures = [], []
    for entry in entries:
        training = entry.training
        try:
            model = open_model([training.cfg, entry.results[0].checkpoint])
            candidate = Candidate(training.name, model)
            benchmark([candidate], rounds=2)  # This trial keeps a failure out of the joint timing.
        except Exception as error:
            failures.append((training, error.with_traceback(None)))
        else:
            timeable.append((entry, candidate))
    rows = benchmark([candidate for _, candidate in timeable], rounds=TIMING_ROUNDS)
    for (entry, _), (row, _) in zip(timeable, rows, strict=True):
        entry.cost = row
    return failures
