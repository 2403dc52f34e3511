"""Shows whether focus groups are learning."""

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor, nn

from ...models.layers.focus import focus_groups

INTERVAL = 10


def membership(model: nn.Module) -> list[Tensor]:
    """For each layer that has a choice, on W's own grid: whether each group holds each token."""
    return [
        layer.members(*layer.grid).table(layer.grid[0] * layer.grid[1])
        for layer in focus_groups(model).values()
        if layer.count > 1
    ]


class FocusLogHook(Hook):
    """Logs, in percent, the lowest coverage of any layer, and the mean fraction of members that
    have changed since the run was started or resumed."""

    def before_train(self, runner: Runner) -> None:
        self.first = membership(runner.model)

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: object, outputs: object
    ) -> None:
        if not self.first or (batch_idx and not self.every_n_train_iters(runner, INTERVAL)):
            return
        now = membership(runner.model)
        coverage = torch.stack([table.any(dim=0).float().mean() for table in now]).min()
        changed = [(new & ~old).sum() / new.sum() for new, old in zip(now, self.first, strict=True)]
        runner.message_hub.update_scalar('train/group_coverage', 100 * coverage)
        runner.message_hub.update_scalar('train/group_change', 100 * torch.stack(changed).mean())
