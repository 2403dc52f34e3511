"""Logs two figures that show whether the focus groups are learning."""

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor, nn

from ...models.layers.focus import focus_groups

LOG_INTERVAL = 10


def membership_tables(model: nn.Module) -> list[Tensor]:
    """Return a (groups, tokens) mask of members for each focus layer that has several groups.

    The tokens are the cells of the grid on which the layer's focus weights are stored.
    """
    return [
        layer.members(*layer.grid).table(layer.grid[0] * layer.grid[1])
        for layer in focus_groups(model).values()
        if layer.count > 1
    ]


class FocusLogHook(Hook):
    """Logs ``group_coverage`` and ``group_change``, both in percent.

    The coverage is the share of tokens that are in any group, in the layer where that is lowest.
    The change is the share of members that are new since the run was started or resumed, averaged
    over the layers.
    """

    def before_train(self, runner: Runner) -> None:
        self.initial_tables = membership_tables(runner.model)

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: object, outputs: object
    ) -> None:
        is_due = batch_idx == 0 or self.every_n_train_iters(runner, LOG_INTERVAL)
        if not (self.initial_tables and is_due):
            return
        tables = membership_tables(runner.model)
        coverage = torch.stack([table.any(dim=0).float().mean() for table in tables]).min()
        changed = [
            (new & ~old).sum() / new.sum()
            for new, old in zip(tables, self.initial_tables, strict=True)
        ]
        runner.message_hub.update_scalar('train/group_coverage', 100 * coverage)
        runner.message_hub.update_scalar('train/group_change', 100 * torch.stack(changed).mean())
