"""A learning rate schedule and an end, both set by the clock."""

from time import monotonic
from typing import Any

import torch
from mmengine.dist import broadcast, get_world_size
from mmengine.hooks import Hook
from mmengine.runner import Runner

from .options import PretrainOptions

WARMUP_STEPS = 100
#: The key of the seconds used, in the message hub, which checkpoints carry.
ELAPSED = 'elapsed_seconds'


class TimeBudgetHook(Hook):
    """Lowers the learning rate linearly to zero at the end of the hours or steps, and stops there.

    Only time spent training counts, so a resumed run has what was left.
    """

    def __init__(self, options: PretrainOptions) -> None:
        self.seconds, self.options = 3600 * options.hours, options
        self.started = 0.0

    def before_train(self, runner: Runner) -> None:
        self.started = monotonic() - runner.message_hub.get_info(ELAPSED, 0.0)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        elapsed = torch.tensor(monotonic() - self.started)
        broadcast(elapsed)  # all processes must stop at the same step
        runner.message_hub.update_info(ELAPSED, elapsed.item())
        done = min(max(elapsed.item() / self.seconds, runner.iter / runner.max_iters), 1.0)
        runner.message_hub.update_scalar('train/percent_done', 100 * done)
        peak = self.options.peak_lr(get_world_size())
        for group in runner.optim_wrapper.param_groups:
            group['lr'] = peak * min((runner.iter + 1) / WARMUP_STEPS, 1) * (1 - done)
        runner.train_loop.stop_training = done == 1
