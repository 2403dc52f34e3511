"""Checks a split's config quickly, without building its dataset."""

from pathlib import Path

from mmengine import Config

from ..common.config_tree import leaf_datasets, walk
from ..common.errors import InputError
from ..datasets import checks


def check_split(cfg: Config, split: str) -> None:
    """Raise if a split's paths are wrong, or if it is scored against another annotation file.

    ``split`` is ``'train'``, ``'val'`` or ``'test'``. A split without a data loader is not checked.
    """
    loader = cfg.get(f'{split}_dataloader')
    if not loader:
        return
    checks.check_paths(loader['dataset'])
    datasets = list(leaf_datasets(loader['dataset']))
    dataset_file = checks.annotation_file(datasets[0]) if len(datasets) == 1 else None
    for metric in walk(cfg.get(f'{split}_evaluator')):
        metric_file = metric.get('ann_file') if metric.get('type') == 'CocoMetric' else None
        if metric_file and dataset_file and Path(metric_file).resolve() != dataset_file.resolve():
            raise InputError(
                f'{split}_dataloader reads {dataset_file}, but {split}_evaluator scores against '
                f'{metric_file}. Set {split}_evaluator.ann_file to the same file.'
            )
