"""Public names for the private state of mmengine's schedulers and loops."""

from abc import ABC, abstractmethod
from typing import Any

from mmengine.optim.scheduler import _ParamScheduler

#: The entries of a scheduler's state that change as a run goes on.
PROGRESS_KEYS = ('last_step', '_global_step', '_last_value')


class BaseScheduler(_ParamScheduler, ABC):
    @abstractmethod
    def current_values(self) -> list[float]:
        """Each parameter group's value at ``last_step``."""

    def _get_value(self) -> list[float]:
        return self.current_values()


def steps_taken(scheduler: Any) -> int:
    return scheduler._global_step


def set_iteration(loop: Any, iteration: int) -> None:
    loop._iter = iteration
