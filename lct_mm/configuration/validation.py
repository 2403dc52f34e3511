"""The quick checks of a split, from its config alone."""

from pathlib import Path

from mmengine import Config

from ..common.config_tree import walk
from ..common.errors import InputError
from ..datasets import checks


def check_split(cfg: Config, split: str) -> None:
    loader = cfg.get(f'{split}_dataloader')
    if not loader:
        return
    checks.check_paths(loader['dataset'])
    datasets = list(checks.sources(loader['dataset']))
    labels = checks.annotation_file(datasets[0]) if len(datasets) == 1 else None
    for metric in walk(cfg.get(f'{split}_evaluator')):
        truth = metric.get('ann_file') if metric.get('type') == 'CocoMetric' else None
        if truth and labels and Path(truth).resolve() != labels.resolve():
            raise InputError(
                f'{split}_dataloader reads {labels}, but {split}_evaluator scores against '
                f'{truth}. Set {split}_evaluator.ann_file to the same file.'
            )
