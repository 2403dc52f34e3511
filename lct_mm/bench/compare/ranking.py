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
from ...common.config_tree import sources
from ...common.errors import InputError
from ...inference.loading import open_model
from ...tasks import get_task
from ..speed import measure
from ..speed.candidates import Candidate
from ..speed.modes import TimingOptions
from .runs import Result, TrainingRun, complete

ROUNDS = 20

#: A score is still rising steeply if it has gained this fraction of itself over the last part
#: of the run.
STEEP_GAIN, LAST_PART = 0.05, 0.2

#: The paper's Tables 3, 4 and 5, on our metrics' scales.
PAPER = {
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
    """One model, over its seeds."""

    training: TrainingRun
    results: list[Result] = field(default_factory=list)
    cost: measure.Row | None = None

    @property
    def scores(self) -> list[float]:
        return [result.scores[get_task(self.training.cfg).metric] for result in self.results]

    @property
    def mean(self) -> float:
        return statistics.mean(self.scores)

    @property
    def is_rising(self) -> bool:
        """Whether the validation score still rose steeply at the end, or too few show its trend."""
        ends, earlier = [], []
        for curve in (result.validations for result in self.results):
            before = [score for step, score in curve if step <= (1 - LAST_PART) * curve[-1][0]]
            if not before:
                return True
            ends.append(curve[-1][1])
            earlier.append(before[-1])
        return sum(ends) - sum(earlier) > STEEP_GAIN * sum(ends)

    def lead(self, other: 'Entry') -> tuple[float, float] | None:
        """The paired interval of this mean less the other's, over resampled test images."""
        own, theirs = (
            [result.deviations or [] for result in each.results] for each in (self, other)
        )
        if not all(own + theirs):
            return None
        return interval(self.mean - other.mean, np.mean(own, axis=0) - np.mean(theirs, axis=0))

    @property
    def papers_score(self) -> float | None:
        return PAPER.get(self.training.shipped or '')


@dataclass
class Ranking:
    """The entries on one dataset and protocol, best first."""

    entries: list[Entry]
    #: Whether every run on them has given a score.
    whole: bool = True

    @property
    def metric(self) -> str:
        return get_task(self.entries[0].training.cfg).metric

    @property
    def title(self) -> str:
        dataset = next(sources(self.entries[0].training.cfg.test_dataloader.dataset))
        return f'{self.metric} on {dataset.get("data_root") or dataset["type"]}'

    @property
    def verdict(self) -> str:
        best, *others = self.entries
        if not others:
            return 'Nothing else was run on this data and protocol.'
        if not self.whole:
            return 'Some runs failed, so no winner is named.'
        if any(len(entry.scores) < 2 for entry in self.entries):
            return 'One seed shows no spread, so no winner is named.'
        steps, needed = best.results[0].steps, get_task(best.training.cfg).min_steps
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
        name, leads = best.training.name, {e.training.name: best.lead(e) for e in others}
        if close := [other for other, lead in leads.items() if lead and lead[0] <= 0]:
            return (
                f'There is no winner: the lead of {name} over {", ".join(close)} could be the '
                'luck of the test images.'
            )
        beyond = ', and its lead is beyond the luck of the test images' * all(leads.values())
        if rivals := [e.training.name for e in others if max(e.scores) >= min(best.scores)]:
            return f'No winner: the scores of {name} overlap {", ".join(rivals)}.'
        return f'{name} is best: its worst seed beats every other run{beyond}.'


def train_and_rank(
    trainings: Sequence[TrainingRun], device: str, announce: Callable[[TrainingRun], None]
) -> tuple[list[Ranking], list[tuple[TrainingRun, Exception]]]:
    """The rankings, and the runs that failed. A failure stops no other run."""
    entries: dict[str, Entry] = {}
    failures = []
    for training in trainings:
        announce(training)
        try:
            result = complete(training, device)
            if (metric := get_task(training.cfg).metric) not in result.scores:
                raise InputError(f'Runs are compared by {metric}. Add it to the test_evaluator.')
        except Exception as error:  # hours of other runs are at stake; it is reported as it is
            failures.append((training, error.with_traceback(None)))
        else:
            _enter(entries, training, result)
        gc.collect()
    gaps = {training.protocol for training, _ in failures}
    failures += _time(list(entries.values()), device)
    protocols = defaultdict(list)
    for entry in sorted(entries.values(), key=lambda entry: -entry.mean):
        protocols[entry.training.protocol].append(entry)
    in_order = dict.fromkeys(each.protocol for each in trainings if each.protocol in protocols)
    return [Ranking(protocols[each], each not in gaps) for each in in_order], failures


def _enter(entries: dict[str, Entry], training: TrainingRun, result: Result) -> None:
    """Runs of one recipe share a row. A repeated seed is no spread, and gets a row of its own."""
    for detail in ('', training.name, training.work_dir.resolve()):
        entry = entries.setdefault(f'{training.recipe} {detail}', Entry(training))
        if any(Path(other.checkpoint).samefile(result.checkpoint) for other in entry.results):
            return
        if all(other.seed != result.seed for other in entry.results):
            entry.results.append(result)
            return


def _time(entries: Sequence[Entry], device: str) -> list[tuple[TrainingRun, Exception]]:
    """Fill in the costs. A model that cannot be timed keeps its score."""
    benchmark = partial(
        measure.benchmark, sizes=[None], modes=['deploy'], timing=TimingOptions(device)
    )
    timeable, failures = [], []
    for entry in entries:
        training = entry.training
        try:
            model = open_model([training.cfg, entry.results[0].checkpoint])
            candidate = Candidate(training.name, model)
            benchmark([candidate], rounds=2)
        except Exception as error:
            failures.append((training, error.with_traceback(None)))
        else:
            timeable.append((entry, candidate))
    rows = benchmark([candidate for _, candidate in timeable], rounds=ROUNDS)
    for (entry, _), (row, _) in zip(timeable, rows, strict=True):
        entry.cost = row
    return failures
