"""A learning-rate schedule that follows the run's length by itself."""

import math
from typing import Any

from mmengine.registry import PARAM_SCHEDULERS

from ..upstream.schedulers import BaseScheduler


@PARAM_SCHEDULERS.register_module()
class LcTWarmCosineLR(BaseScheduler):
    """A linear warm-up over the fraction ``warm_up`` of the run, then a cosine down to zero.

    The Runner sets ``end`` to the run's length, in the unit that ``by_epoch`` names.
    """

    def __init__(self, optimizer: Any, warm_up: float = 0.05, **span: Any) -> None:
        self.warm_up = warm_up
        super().__init__(optimizer, 'lr', **span)

    def current_values(self) -> list[float]:
        length = self.end - self.begin
        rise = math.ceil(self.warm_up * length)
        fall = (1 + math.cos(math.pi * (self.last_step - rise) / max(length - rise, 1))) / 2
        factor = (self.last_step + 1) / rise if self.last_step < rise else fall
        return [base * factor for base in self.base_values]
