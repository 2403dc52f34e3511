"""Keeps a resumed run's learning rate true to its config."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from mmengine.runner import EpochBasedTrainLoop, Runner

from ..upstream.schedulers import PROGRESS_KEYS, set_iteration, steps_taken

#: The entries of a scheduler or a parameter group that change as a run goes on.
PROGRESS = (*PROGRESS_KEYS, 'lr', 'params')


@contextmanager
def apply_changed_schedule(runner: Runner) -> Iterator[None]:
    """Around a resume: if the optimiser's settings, length or batch have changed, take them up.

    mmengine keeps the checkpoint's, so a lengthened run would go on at a learning rate of zero.
    """
    schedulers = runner.param_schedulers
    if not isinstance(schedulers, list):
        yield
        return
    states = [scheduler.state_dict() for scheduler in schedulers]
    settings = [dict(group) for group in runner.optim_wrapper.param_groups]
    yield

    loop, saved_step = runner.train_loop, runner.iter
    epoch_length = len(loop.dataloader) if isinstance(loop, EpochBasedTrainLoop) else None
    if epoch_length:
        set_iteration(loop, runner.epoch * epoch_length)
    groups = runner.optim_wrapper.param_groups
    loaded = [scheduler.state_dict() for scheduler in schedulers]
    in_step = all(
        steps_taken(s) == (runner.epoch if s.by_epoch else runner.iter) for s in schedulers
    )
    unchanged = _same_settings(loaded, states) and _same_settings(groups, settings)
    if runner.iter == saved_step and in_step and unchanged:
        return

    runner.logger.info("The settings are not the checkpoint's. Following the config's from here.")
    for scheduler, state in zip(schedulers, states, strict=True):
        scheduler.load_state_dict(state)
    for group, fresh in zip(groups, settings, strict=True):
        group.update(fresh)
    with warnings.catch_warnings():
        warnings.simplefilter('ignore')  # about stepping a scheduler before its optimiser
        for step in range(1, runner.iter + 1):
            for scheduler in schedulers:
                if not scheduler.by_epoch or (epoch_length and step % epoch_length == 0):
                    scheduler.step()


def _same_settings(saved: list[dict], fresh: list[dict]) -> bool:
    """Another version of PyTorch may have saved settings that this one does not know."""
    return len(saved) == len(fresh) and all(
        old.get(key) == new[key]
        for old, new in zip(saved, fresh, strict=True)
        for key in new
        if key not in PROGRESS
    )
