"""Chooses a model's learning rate on a part of its training images, for ``compare --tune-lr``."""

import copy
import math
import random
from collections.abc import Callable
from pathlib import Path

from mmengine import Config

from ...common.config_tree import leaf_datasets, walk
from ...common.errors import InputError
from ...configuration.editor import ConfigEditor
from ...configuration.learning_rate import LR, round_lr, set_lr
from ...engine.hooks.finite_loss import DivergedError
from ...tasks import get_task
from .data_digest import build_sources, data_digest
from .runs import TrainingRun, check_folder, train_and_score

#: Neighbouring learning rates in the search are this factor apart.
STEP_FACTOR = 3
#: The search goes at most this many steps up or down from the config's learning rate.
MAX_STEPS = 3

#: The fraction of the training images on which a trial is scored.
HELD_OUT_FRACTION = 0.2


def tune_learning_rate(
    name: str, cfg: Config, folder: Path, device: str, announce: Callable[[TrainingRun], None]
) -> Config:
    """Return the config at its best learning rate. No validation or test image is read.

    The config's rate and its two neighbours are tried. While the best of them is the highest or
    the lowest, the search goes on in that direction. Finished trials are kept in ``folder``.
    """
    trial_cfg = _on_training_images(cfg)
    data = tuple(data_digest(trial_cfg, split) for split in ('train', 'test'))

    def score(step: int) -> float:
        """Run the trial at this step from the config's learning rate. Divergence scores -inf."""
        trial = _with_scaled_lr(trial_cfg, step)
        work_dir = folder / f'lr_{trial.optim_wrapper.optimizer.lr:g}'
        trial.merge_from_dict({'work_dir': str(work_dir), 'randomness.seed': 0})
        run = TrainingRun(name, trial, work_dir, data=data)
        check_folder(run)
        announce(run)
        try:
            return train_and_score(run, device).scores[get_task(cfg).metric]
        except DivergedError:
            return -math.inf

    scores = {step: score(step) for step in (0, -1, 1)}
    while True:
        best = max(scores, key=scores.__getitem__)  # In a tie, the earlier trial wins.
        further = best + (1 if best > 0 else -1)
        if further in scores or abs(further) > MAX_STEPS:
            return _with_scaled_lr(cfg, best)
        scores[further] = score(further)


def _with_scaled_lr(cfg: Config, step: int) -> Config:
    """Return the config with its learning rate multiplied by ``STEP_FACTOR ** step``, rounded."""
    editor = ConfigEditor(cfg)
    set_lr(editor, round_lr(editor.get(LR, 0) * STEP_FACTOR**step), 'for tuning')
    return editor.cfg


def _on_training_images(cfg: Config) -> Config:
    """Return a config that trains on most of its training set, and is tested on the rest."""
    lengths = [len(dataset) for dataset in build_sources(cfg, 'train')]
    if sum(lengths) * HELD_OUT_FRACTION < 1:
        raise InputError('There are too few training images for --tune-lr. Leave it out.')
    cfg = copy.deepcopy(cfg)
    pipeline = next(leaf_datasets(cfg.test_dataloader.dataset))['pipeline']
    for metric in walk(cfg.test_evaluator):
        if metric.get('ann_file'):
            # Without a file, COCO's metric takes the ground truth from each sample.
            metric['ann_file'] = None
            pipeline[-1]['meta_keys'] = (*pipeline[-1]['meta_keys'], 'instances')
    held_out = []
    for source, length in zip(leaf_datasets(cfg.train_dataloader.dataset), lengths, strict=True):
        given = source.get('indices')
        indices = list(given if isinstance(given, list | tuple) else range(length))
        random.Random(0).shuffle(indices)
        count = math.ceil(HELD_OUT_FRACTION * length)
        held_out.append(dict(source, pipeline=pipeline, indices=sorted(indices[:count])))
        source['indices'] = sorted(indices[count:])
    joined = dict(type='ConcatDataset', datasets=held_out)
    cfg.test_dataloader.dataset = held_out[0] if len(held_out) == 1 else joined
    cfg.val_dataloader = cfg.val_evaluator = cfg.val_cfg = None
    return cfg
