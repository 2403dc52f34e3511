"""Sets the learning rate and the end of a run from its budget of hours or steps."""

from time import monotonic
from typing import Any

import torch
from mmengine.dist import broadcast, get_world_size
from mmengine.hooks import Hook
from mmengine.runner import Runner

from .options import PretrainOptions

WARMUP_STEPS = 100
#: The message hub's key for the seconds of training so far. Checkpoints save the message hub.
ELAPSED = 'elapsed_seconds'


class TimeBudgetHook(Hook):
    """Ends a run when its hours or steps are used up, and sets the learning rate on the way.

    The learning rate warms up over ``WARMUP_STEPS``, and falls linearly to zero at the end. Only
    time spent training counts, so a resumed run gets the time that was left.
    """

    def __init__(self, options: PretrainOptions) -> None:
        self.options = options
        self.seconds = 3600 * options.hours
        self.started = 0.0

    def before_train(self, runner: Runner) -> None:
        """Start the clock, less the time that a resumed run has already used."""
        self.started = monotonic() - runner.message_hub.get_info(ELAPSED, 0.0)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        """Set the learning rate by how much of the budget is used, and stop at its end."""
        elapsed = torch.tensor(monotonic() - self.started)
        broadcast(elapsed)  # All the processes must stop at the same step.
        runner.message_hub.update_info(ELAPSED, elapsed.item())
        fraction_done = min(max(elapsed.item() / self.seconds, runner.iter / runner.max_iters), 1.0)
        runner.message_hub.update_scalar('train/percent_done', 100 * fraction_done)
        peak_lr = self.options.peak_lr(get_world_size())
        for group in runner.optim_wrapper.param_groups:
            group['lr'] = peak_lr * min((runner.iter + 1) / WARMUP_STEPS, 1) * (1 - fraction_done)
        runner.train_loop.stop_training = fraction_done == 1
