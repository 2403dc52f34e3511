"""A learning rate schedule that adapts to the length of the run."""

import math
from typing import Any

from mmengine.registry import PARAM_SCHEDULERS

from ..upstream.schedulers import BaseScheduler


@PARAM_SCHEDULERS.register_module()
class LcTWarmCosineLR(BaseScheduler):
    """A linear warm-up, and then a cosine decay of the learning rate to zero.

    The warm-up is a fraction of the schedule, so a config need not repeat the run's length here.

    Args:
        optimizer: The optimiser or its wrapper. The Runner supplies it.
        warm_up: The fraction of the schedule over which the learning rate rises to its peak.
        **span: The ``begin``, ``end`` and ``by_epoch`` of mmengine's schedulers. By default the
            Runner sets ``end`` to the run's length, in the unit that ``by_epoch`` selects.

    Example:
        >>> param_scheduler = [dict(type='LcTWarmCosineLR', warm_up=0.05, by_epoch=False)]
    """

    def __init__(self, optimizer: Any, warm_up: float = 0.05, **span: Any) -> None:
        self.warm_up = warm_up
        super().__init__(optimizer, 'lr', **span)

    def current_values(self) -> list[float]:
        """Return each parameter group's learning rate at the current step."""
        length = self.end - self.begin
        warm_up_steps = math.ceil(self.warm_up * length)
        if self.last_step < warm_up_steps:
            factor = (self.last_step + 1) / warm_up_steps
        else:
            decay_steps = max(length - warm_up_steps, 1)
            factor = (1 + math.cos(math.pi * (self.last_step - warm_up_steps) / decay_steps)) / 2
        return [base * factor for base in self.base_values]
