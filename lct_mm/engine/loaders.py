"""Builds a data loader that is known to work, or says why there can be none."""

import os
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.runner import Runner
from torch.utils.data import DataLoader

from ..datasets import checks
from ..errors import InputError, blame
from .config import walk

NO_IMAGES = (
    'The {} set has no usable image. Check that its annotations list images, and that a training '
    "set's images have labels of the config's classes: those without are left out."
)


def check_split(cfg: Config, split: str) -> None:
    """The quick checks of a split, from its config alone."""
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


def build_loader(loader_cfg: dict[str, Any], training: bool, **seeding: Any) -> DataLoader:
    name = 'training' if training else 'evaluation'
    with blame(f'The {name} set cannot be loaded', 'Check its annotations and its config.'):
        workers = min(loader_cfg.get('num_workers', 0), _usable_cores())
        persistent = loader_cfg.get('persistent_workers', False) and workers > 0
        loader_cfg = {**loader_cfg, 'num_workers': workers, 'persistent_workers': persistent}
        checks.check_categories(loader_cfg['dataset'])
        try:
            loader = Runner.build_dataloader(loader_cfg, **seeding)
        except ValueError as error:
            if 'at least one array' in str(error):  # how mmengine meets an empty dataset
                raise InputError(NO_IMAGES.format(name)) from error
            raise
    if not (images := len(loader.dataset)):
        raise InputError(NO_IMAGES.format(name))
    if not len(loader):
        raise InputError(
            f'The {name} set has {images} images, less than one batch, and drop_last would leave '
            'no step. Lower batch_size, or set drop_last=False.'
        )
    checks.guard_images(loader.dataset, training)
    return loader


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count() or 1
