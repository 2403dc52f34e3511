"""Keeps running statistics and averaged weights from lagging behind a short run."""

import copy
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import EpochBasedTrainLoop, Runner
from torch import nn

from ...upstream.batch_norm import BatchNorm

#: After this many steps, the slowest usual BatchNorm, of momentum 0.01, has forgotten its start.
SHORT_RUN = 2000
#: Fresh statistics come from the latest batches, up to either of these.
MAX_BATCHES, MAX_IMAGES = 16, 512
#: An average of the weights looks back over no more than this fraction of a run.
MAX_WINDOW = 0.05


class FreshStatisticsHook(Hook):
    """Measures BatchNorm's statistics anew before each early validation, and its checkpoint."""

    priority = 'BELOW_NORMAL'  # after an EMA hook has averaged, and before a checkpoint is saved

    def __init__(self, pass_size: int) -> None:
        self.pass_size = pass_size
        self.batches: deque[dict] = deque()

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any) -> None:
        due = _next_validation(runner)
        if due <= SHORT_RUN and isinstance(data_batch, dict) and 'inputs' in data_batch:
            count = min(MAX_BATCHES, max(1, MAX_IMAGES // len(data_batch['inputs'])))
            if due - runner.iter <= count:
                self.batches.append(copy.deepcopy(data_batch))  # a preprocessor edits its labels

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any, outputs: Any = None
    ) -> None:
        if not self.batches or _next_validation(runner) != runner.iter + 1:
            return
        averages = [each.module for each in ema_models(runner) if each.update_buffers]
        for model in (runner.bare_model, *averages):
            refresh_statistics(model, self._passes())
        self.batches.clear()

    def _passes(self) -> Iterator[dict]:
        for batch in map(copy.deepcopy, self.batches):
            count = len(batch['inputs'])
            for part in torch.arange(count).tensor_split(-(-count // self.pass_size)):
                yield {key: value[int(part[0]) : int(part[-1]) + 1] for key, value in batch.items()}


class ShortAverageHook(Hook):
    """Shortens an EMA whose window is too long for the run, which would keep the first weights."""

    def before_train(self, runner: Runner) -> None:
        averages = (each for each in ema_models(runner) if hasattr(each, 'momentum'))
        too_long = (each for each in averages if each.momentum * MAX_WINDOW * runner.max_iters < 1)
        self.momenta = {each: each.momentum for each in too_long}

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        for average, momentum in self.momenta.items():
            average.momentum = max(momentum, 1 / (1 + MAX_WINDOW * runner.iter))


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


def ema_models(runner: Runner) -> list[Any]:
    return [hook.ema_model for hook in runner.hooks if hasattr(hook, 'ema_model')]


def _next_validation(runner: Runner) -> int:
    """How many steps will have been taken by then, or by the end of the run."""
    loop = runner.train_loop
    if runner.val_loop is None:
        return runner.max_iters
    unit = len(loop.dataloader) if isinstance(loop, EpochBasedTrainLoop) else 1
    first = max(runner.iter // unit + 1, loop.val_begin)
    return min(-(-first // loop.val_interval) * loop.val_interval * unit, runner.max_iters)
