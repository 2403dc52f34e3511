"""Keeps running statistics and averaged weights from lagging behind a short run."""

import copy
import math
from collections.abc import Iterable
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import nn

from ...upstream.batch_norm import BatchNorm

#: An EMA of the weights averages over at most this fraction of the steps.
MAX_EMA_WINDOW = 0.05


class FreshStatisticsHook(Hook):
    """Measures BatchNorm's statistics again at the steps that the run's timetable lists.

    It keeps the last few batches before such a step. The step's validation and checkpoint then get
    the new statistics. ``pass_size`` is the number of images in one forward pass.
    """

    # This runs after an EMA hook has averaged, and before a checkpoint is saved.
    priority = 'BELOW_NORMAL'

    def __init__(self, pass_size: int) -> None:
        self.pass_size = pass_size
        self.batches: list[dict] = []

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any) -> None:
        """Keep a copy of the batch, if the next measurement of the statistics needs it."""
        plan = runner.timetable.statistics_batches
        if any(due - count <= runner.iter < due for due, count in plan.items()):
            self.batches += self.split_batch(data_batch)

    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        """Measure the statistics on the kept batches, if that is due after this step."""
        if runner.iter + 1 in runner.timetable.statistics_batches:
            for model in runner.timetable.scored_models(runner.iter + 1):
                refresh_statistics(model, map(copy.deepcopy, self.batches))
            self.batches = []

    def split_batch(self, data_batch: Any) -> list[dict]:
        """Return a copy of a batch, split into parts of at most ``pass_size`` images.

        Returns no parts for a batch that is not a dict with ``inputs``.
        """
        if not (isinstance(data_batch, dict) and 'inputs' in data_batch):
            return []
        batch = copy.deepcopy(data_batch)  # A data preprocessor edits the labels in place.
        count = len(batch['inputs'])
        parts = torch.arange(count).tensor_split(math.ceil(count / self.pass_size))
        return [
            {key: value[int(part[0]) : int(part[-1]) + 1] for key, value in batch.items()}
            for part in parts
        ]


class ShortAverageHook(Hook):
    """Shortens an EMA whose window is too long for the run, which would keep the first weights.

    It also keeps a short run from scoring the raw weights before its last validation.
    """

    def before_train(self, runner: Runner) -> None:
        """Find the EMA models whose window is too long for the run."""
        #: The configured momentum of each EMA whose window is too long.
        self.momenta = {
            ema: ema.momentum
            for ema in runner.timetable.ema_models
            if hasattr(ema, 'momentum') and ema.momentum * MAX_EMA_WINDOW * runner.max_iters < 1
        }

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        """Set the momentum of each shortened EMA for this step."""
        for ema, momentum in self.momenta.items():
            ema.momentum = max(momentum, 1 / (1 + MAX_EMA_WINDOW * runner.iter))

    def before_val(self, runner: Any) -> None:
        """Tell the EMA hooks whether this validation scores the raw weights too."""
        for hook in runner.timetable.raw_scoring_hooks:
            hook.evaluate_on_origin = runner.timetable.scores_raw_weights(runner.iter)


@torch.no_grad()
def refresh_statistics(model: nn.Module, batches: Iterable[dict]) -> None:
    """Set the running statistics of each unfrozen BatchNorm to their mean over the batches.

    The other buffers, the model's mode and PyTorch's random state stay as they were. If any new
    statistic is not finite, all the old ones are kept.
    """
    was_training = model.training
    norms = [module for module in model.train().modules() if isinstance(module, BatchNorm)]
    momenta = {norm: norm.momentum for norm in norms if norm.training and norm.track_running_stats}
    statistic_ids = {
        id(tensor) for norm in momenta for tensor in (norm.running_mean, norm.running_var)
    }
    snapshots = [(buffer, buffer.clone()) for buffer in model.buffers()]
    device = next(model.parameters()).device
    with torch.random.fork_rng([device] if device.type == 'cuda' else []):
        for count, batch in enumerate(batches if momenta else (), 1):
            for norm in momenta:
                norm.momentum = 1 / count  # This gives all the batches equal weight.
            preprocess: Any = model.data_preprocessor
            model(**preprocess(batch, True), mode='loss')
    for norm, momentum in momenta.items():
        norm.momentum = momentum
    failed = not all(
        buffer.isfinite().all() for buffer, _ in snapshots if id(buffer) in statistic_ids
    )
    for buffer, old_value in snapshots:
        if failed or id(buffer) not in statistic_ids:
            buffer.copy_(old_value)
    model.train(was_training)
