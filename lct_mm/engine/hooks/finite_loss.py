"""Stops a diverged run before its checkpoints replace the good ones."""

import math

from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor, nn

from ...common.errors import InputError

#: Mixed precision recovers from a bad step or two, but not from this many in a row.
MAX_BAD_STEPS = 10
#: The number of steps between two copies of the model's buffers.
SNAPSHOT_INTERVAL = 50

REMEDY = (
    'The checkpoints so far are intact. Lower optim_wrapper.optimizer.lr, lengthen the warm-up, '
    'or train without --amp.'
)


class DivergedError(InputError):
    """The loss or the weights are no longer finite."""


class FiniteLossHook(Hook):
    """Restores the model's buffers after a non-finite loss, and stops the run if that persists.

    After an fp16 overflow the optimiser skips its step, but BatchNorm has already taken the NaN
    into its statistics. So the hook keeps a recent copy of the buffers to put back.
    """

    priority = 'HIGH'  # The buffers must be restored before an EMA hook averages them.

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
        if self.bad_steps >= MAX_BAD_STEPS:
            raise DivergedError(
                f'The loss has been NaN or infinite for {MAX_BAD_STEPS} steps. {REMEDY}'
            )


def check_weights(model: nn.Module) -> None:
    """Raise a :class:`DivergedError` if a parameter is not finite, or a buffer holds NaN.

    A buffer, such as an attention mask, may hold infinity.
    """
    parameters_are_finite = all(parameter.isfinite().all() for parameter in model.parameters())
    if not parameters_are_finite or any(buffer.isnan().any() for buffer in model.buffers()):
        raise DivergedError(f'Training has diverged: the weights hold NaN. {REMEDY}')
