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

#: An average of the weights looks back over no more than this fraction of a run.
MAX_WINDOW = 0.05


class FreshStatisticsHook(Hook):
    """Measures BatchNorm's statistics anew before each early validation, and its checkpoint."""

    priority = 'BELOW_NORMAL'  # after an EMA hook has averaged, and before a checkpoint is saved

    def __init__(self, pass_size: int) -> None:
        self.pass_size = pass_size
        self.batches: list[dict] = []

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any) -> None:
        plan = runner.timetable.statistics
        if any(due - count <= runner.iter < due for due, count in plan.items()):
            self.batches += self.passes(data_batch)

    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        if runner.iter + 1 in runner.timetable.statistics:
            for model in runner.timetable.scored_models(runner.iter + 1):
                refresh_statistics(model, map(copy.deepcopy, self.batches))
            self.batches = []

    def passes(self, data_batch: Any) -> list[dict]:
        """Return a copy of a batch, in parts of the size that the model trains on at one time."""
        if not (isinstance(data_batch, dict) and 'inputs' in data_batch):
            return []
        batch = copy.deepcopy(data_batch)  # a preprocessor edits its labels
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
        averages = (each for each in runner.timetable.ema_models if hasattr(each, 'momentum'))
        too_long = (each for each in averages if each.momentum * MAX_WINDOW * runner.max_iters < 1)
        self.momenta = {each: each.momentum for each in too_long}

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        for average, momentum in self.momenta.items():
            average.momentum = max(momentum, 1 / (1 + MAX_WINDOW * runner.iter))

    def before_val(self, runner: Any) -> None:
        for hook in runner.timetable.raw_scoring_hooks:
            hook.evaluate_on_origin = runner.timetable.scores_raw_weights(runner.iter)


@torch.no_grad()
def refresh_statistics(model: nn.Module, batches: Iterable[dict]) -> None:
    """Set each BatchNorm that trains to its mean over the batches. Nothing else changes."""
    was_training = model.training
    norms = [each for each in model.train().modules() if isinstance(each, BatchNorm)]
    momenta = {each: each.momentum for each in norms if each.training and each.track_running_stats}
    statistics = {id(each) for norm in momenta for each in (norm.running_mean, norm.running_var)}
    before = [(buffer, buffer.clone()) for buffer in model.buffers()]
    device = next(model.parameters()).device
    with torch.random.fork_rng([device] if device.type == 'cuda' else []):
        for count, batch in enumerate(batches if momenta else (), 1):
            for norm in momenta:
                norm.momentum = 1 / count
            preprocess: Any = model.data_preprocessor
            model(**preprocess(batch, True), mode='loss')
    for norm, momentum in momenta.items():
        norm.momentum = momentum
    failed = not all(buffer.isfinite().all() for buffer, _ in before if id(buffer) in statistics)
    for buffer, old in before:
        if failed or id(buffer) not in statistics:
            buffer.copy_(old)
    model.train(was_training)
