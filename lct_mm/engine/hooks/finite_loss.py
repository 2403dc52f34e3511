"""Stops a diverged run before it rotates its good checkpoints away."""

import math

from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor, nn

from ...common.errors import InputError

#: Mixed precision recovers from a bad step or two, but not from this many in a row.
PATIENCE = 10
SNAPSHOT_INTERVAL = 50

REMEDY = (
    'The checkpoints so far are intact. Lower optim_wrapper.optimizer.lr, lengthen the warm-up, '
    'or train without --amp.'
)


class DivergedError(InputError):
    """The loss or the weights are no longer finite."""


class FiniteLossHook(Hook):
    """After an fp16 overflow the optimiser skips its step, but BatchNorm has already taken the NaN
    into its statistics. This puts back recent good ones, and stops the run if that is no cure."""

    priority = 'HIGH'  # before an EMA hook averages the statistics

    def __init__(self) -> None:
        self.bad_steps = 0
        self.good_buffers: list[Tensor] = []

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: object) -> None:
        if not self.good_buffers or runner.iter % SNAPSHOT_INTERVAL == 0:
            self.good_buffers = [buffer.clone() for buffer in runner.model.buffers()]

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: object, outputs: dict
    ) -> None:
        if 'loss' not in outputs or math.isfinite(outputs['loss'].item()):
            self.bad_steps = 0
            return
        for buffer, good in zip(runner.model.buffers(), self.good_buffers, strict=True):
            buffer.copy_(good)
        self.bad_steps += 1
        if self.bad_steps >= PATIENCE:
            raise DivergedError(f'The loss has been NaN or infinite for {PATIENCE} steps. {REMEDY}')


def check_weights(model: nn.Module) -> None:
    """Refuse weights that are not worth saving. A buffer, such as a mask, may hold infinity."""
    if not all(each.isfinite().all() for each in model.parameters()) or any(
        each.isnan().any() for each in model.buffers()
    ):
        raise DivergedError(f'Training has diverged: the weights hold NaN. {REMEDY}')
