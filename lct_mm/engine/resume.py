"""Makes a resumed run follow its config's learning rate schedule, if the config has changed."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from mmengine.runner import EpochBasedTrainLoop, Runner

from ..upstream.schedulers import PROGRESS_KEYS, set_iteration, steps_taken

#: The entries of a scheduler or a parameter group that change as a run goes on.
CHANGING_KEYS = (*PROGRESS_KEYS, 'lr', 'params')


@contextmanager
def apply_changed_schedule(runner: Runner) -> Iterator[None]:
    """Wrap ``runner.resume()``, so that the config's optimiser and schedule settings take effect.

    mmengine restores these settings from the checkpoint, so a lengthened run would go on at a
    learning rate of zero. If the settings, the length or the batch size have changed, this puts the
    config's settings back, and steps the schedulers forward to the resumed iteration.
    """
    schedulers = runner.param_schedulers
    if not isinstance(schedulers, list):
        yield
        return
    config_states = [scheduler.state_dict() for scheduler in schedulers]
    config_groups = [dict(group) for group in runner.optim_wrapper.param_groups]
    yield

    loop = runner.train_loop
    saved_step = runner.iter
    epoch_length = len(loop.dataloader) if isinstance(loop, EpochBasedTrainLoop) else None
    if epoch_length:
        set_iteration(loop, runner.epoch * epoch_length)
    groups = runner.optim_wrapper.param_groups
    loaded_states = [scheduler.state_dict() for scheduler in schedulers]
    steps_agree = all(
        steps_taken(scheduler) == (runner.epoch if scheduler.by_epoch else runner.iter)
        for scheduler in schedulers
    )
    unchanged = _same_settings(loaded_states, config_states) and _same_settings(
        groups, config_groups
    )
    if runner.iter == saved_step and steps_agree and unchanged:
        return

    runner.logger.info(
        "The settings differ from the checkpoint's. Following the config's from here."
    )
    for scheduler, state in zip(schedulers, config_states, strict=True):
        scheduler.load_state_dict(state)
    for group, config_group in zip(groups, config_groups, strict=True):
        group.update(config_group)
    with warnings.catch_warnings():
        # Stepping a scheduler before its optimiser gives a warning, which does not apply here.
        warnings.simplefilter('ignore')
        for step in range(1, runner.iter + 1):
            for scheduler in schedulers:
                if not scheduler.by_epoch or (epoch_length and step % epoch_length == 0):
                    scheduler.step()


def _same_settings(saved: list[dict], fresh: list[dict]) -> bool:
    """Return True if saved scheduler states or parameter groups have the config's settings.

    ``fresh`` holds those built from the config. Entries that change during a run are ignored. So
    are entries that only ``saved`` has, because another version of PyTorch may have written them.
    """
    return len(saved) == len(fresh) and all(
        old.get(key) == new[key]
        for old, new in zip(saved, fresh, strict=True)
        for key in new
        if key not in CHANGING_KEYS
    )
