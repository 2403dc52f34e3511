"""Trains and scores several models under one recipe, and says which, if any, is best."""

import copy
import gc
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ..adapt.draft import Draft
from ..adapt.swap import swapped
from ..adapt.tuning import Tuning
from ..config_files import shipped_configs
from ..datasets.checks import sources
from ..engine import loaders
from ..engine.config import load_config
from ..engine.tasks import task_of
from ..errors import InputError
from . import measure
from .runs import Setting
from .subjects import Subject
from .trainings import Result, Training, check_folder, complete, finished

ROUNDS = 10
AS_IT_IS = Tuning()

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

    training: Training
    results: list[Result] = field(default_factory=list)
    cost: measure.Row | None = None

    @property
    def scores(self) -> list[float]:
        return [result.scores[task_of(self.training.cfg).score] for result in self.results]

    @property
    def mean(self) -> float:
        return statistics.mean(self.scores)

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
        return task_of(self.entries[0].training.cfg).score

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
        if rivals := [e.training.name for e in others if max(e.scores) >= min(best.scores)]:
            return f'No winner: the scores of {best.training.name} overlap {", ".join(rivals)}.'
        return f'{best.training.name} is best: its worst seed beats every other run.'


def plan(
    given: Sequence[str],
    backbones: Sequence[str],
    seeds: Sequence[int],
    out_dir: Path,
    tuning: Tuning = AS_IT_IS,
    options: Mapping[str, Any] | None = None,
    data_root: Path | None = None,
) -> list[Training]:
    """Every run, checked as far as it can be before the first one starts. Seed by seed."""
    done = [finished(Path(each), out_dir) for each in given if Path(each).is_dir()]
    configs = [each for each in given if not Path(each).is_dir()]
    if backbones and len(configs) != 1:
        raise InputError('--backbones go into one config. Give exactly one.')
    if not configs and (options or data_root or tuning != AS_IT_IS):
        raise InputError('Finished runs are scored with their own settings. Drop the other flags.')
    models = {}
    for source, backbone in ((each, name) for each in configs for name in backbones or ['']):
        base = swapped(source, backbone, keep_optimizer=True).cfg if backbone else source
        tuning.apply(draft := Draft(load_config(base, options, data_root)))
        for split in ('train', 'test'):
            loaders.check_split(draft.cfg, split)
        path = Path(draft.cfg.filename).resolve()
        if (name := backbone or path.stem) in models:
            raise InputError(f'Two models are called {name}. Give each once, or rename a config.')
        papers = not backbone and shipped_configs().get(path.stem) == path
        models[name] = draft.cfg, path.stem if papers else None
    trainings = []
    for seed in dict.fromkeys(seeds):
        for name, (cfg, shipped) in models.items():
            cfg, folder = copy.deepcopy(cfg), out_dir / name / f'seed_{seed}'
            cfg.merge_from_dict({'work_dir': str(folder), 'randomness.seed': seed})
            trainings.append(Training(name, cfg, folder, shipped))
            check_folder(trainings[-1])
    return done + trainings


def run(
    trainings: Sequence[Training], device: str, announce: Callable[[Training], None]
) -> tuple[list[Ranking], list[tuple[Training, Exception]]]:
    """The rankings, and the runs that failed. A failure stops no other run."""
    entries: dict[str, Entry] = {}
    failures = []
    for training in trainings:
        announce(training)
        try:
            result = complete(training)
            if (metric := task_of(training.cfg).score) not in result.scores:
                raise InputError(f'Runs are compared by {metric}. Add it to the test_evaluator.')
        except Exception as error:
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


def _enter(entries: dict[str, Entry], training: Training, result: Result) -> None:
    """Runs of one recipe share a row. A repeated seed is no spread, and gets a row of its own."""
    for detail in ('', training.name, training.work_dir.resolve()):
        entry = entries.setdefault(f'{training.recipe} {detail}', Entry(training))
        if any(Path(other.checkpoint).samefile(result.checkpoint) for other in entry.results):
            return
        if all(other.seed != result.seed for other in entry.results):
            entry.results.append(result)
            return


def _time(entries: Sequence[Entry], device: str) -> list[tuple[Training, Exception]]:
    """Fill in the costs. A model that cannot be timed keeps its score."""
    timing = partial(measure.benchmark, sizes=[None], modes=['deploy'], how=Setting(device))
    timeable, failures = [], []
    for entry in entries:
        training = entry.training
        subject = Subject(training.name, training.cfg, checkpoint=entry.results[0].checkpoint)
        try:
            timing([subject], rounds=2)
        except Exception as error:
            failures.append((training, error.with_traceback(None)))
        else:
            timeable.append((entry, subject))
    rows = timing([subject for _, subject in timeable], rounds=ROUNDS)
    for (entry, _), (row, _) in zip(timeable, rows, strict=True):
        entry.cost = row
    return failures
