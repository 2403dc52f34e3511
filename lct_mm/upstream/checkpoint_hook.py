"""Public names for the two private methods in which mmengine's CheckpointHook writes files."""

from abc import ABC, abstractmethod

from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner


class BaseCheckpointHook(CheckpointHook, ABC):
    """A ``CheckpointHook`` whose subclass writes the files, by implementing two public methods."""

    @abstractmethod
    def save_periodic(self, runner: Runner, step: int, meta: dict) -> None:
        """Save the checkpoint of an epoch or iteration, and prune the old ones."""

    @abstractmethod
    def save_if_best(self, runner: Runner, metrics: dict[str, float]) -> None:
        """Save a checkpoint for each of ``key_indicators`` that has improved."""

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict) -> None:
        self.save_periodic(runner, step, meta)

    def _save_best_checkpoint(self, runner: Runner, metrics: dict[str, float]) -> None:
        """Call ``save_if_best`` if ``save_best`` is set. ``'auto'`` selects the first metric."""
        if not self.save_best:
            return
        if 'auto' in self.key_indicators:
            self._init_rule(self.rules, [next(iter(metrics))])
        self.save_if_best(runner, metrics)
