"""Formats the log lines of distillation."""

from mmengine.runner import LogProcessor, Runner


class BudgetLogProcessor(LogProcessor):
    """Logs the percentage of the time budget that is used, in place of a count of steps left.

    mmengine's own lines count towards ``max_iters``, but distillation usually ends by the clock.
    """

    def __init__(self, window_size: int) -> None:
        # The usual pattern would average the held-out losses over all validations so far.
        super().__init__(window_size, by_epoch=False, mean_pattern='^(loss|time|data_time)')

    def get_log_after_iter(self, runner: Runner, batch_idx: int, mode: str) -> tuple[dict, str]:
        values, line = super().get_log_after_iter(runner, batch_idx, mode)
        if mode != 'train':
            return values, line
        figures = '  '.join(f'{name}: {values[name]:.3f}' for name in values if 'loss' in name)
        done = f'{values["percent_done"]:.0f}% done, {values["time"]:.2f} s a step'
        return values, f'Step {runner.iter + 1:,} ({done})  lr: {values["lr"]:.2e}  {figures}'
