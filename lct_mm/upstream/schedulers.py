"""Public names for the private state of mmengine's schedulers and loops."""

from abc import ABC, abstractmethod
from typing import Any

from mmengine.optim.scheduler import _ParamScheduler

#: The entries of a scheduler's state that change as a run goes on.
PROGRESS_KEYS = ('last_step', '_global_step', '_last_value')


class BaseScheduler(_ParamScheduler, ABC):
    """A parameter scheduler whose subclass implements the public ``current_values``."""

    @abstractmethod
    def current_values(self) -> list[float]:
        """Return the scheduled value of each parameter group at ``last_step``."""

    def _get_value(self) -> list[float]:
        return self.current_values()


def steps_taken(scheduler: Any) -> int:
    """Return how often the scheduler has been stepped, also outside its own active range."""
    return scheduler._global_step


def set_iteration(loop: Any, iteration: int) -> None:
    """Set a training loop's iteration counter, which mmengine exposes as read-only."""
    loop._iter = iteration
