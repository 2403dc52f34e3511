"""Keeps the learning rate true to the config, in short runs and resumed ones."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mmengine.runner import EpochBasedTrainLoop, Runner

#: The entries of a scheduler or a parameter group that change as a run goes on.
PROGRESS = ('last_step', '_global_step', '_last_value', 'lr', 'params')


def reached(schedulers: Any, runner: Runner) -> Any:
    """Leave out the phases that a short run has no room for."""
    if not isinstance(schedulers, list):
        return schedulers

    def has_room(phase: Mapping) -> bool:
        begin = phase.get('begin', 0)
        if 'end' not in phase:
            return begin < (runner.max_epochs if phase.get('by_epoch', True) else runner.max_iters)
        unit = len(runner.train_dataloader) if phase.get('convert_to_iter_based') else 1
        steps = int(phase['end'] * unit) - int(begin * unit)
        # A linear warm-up of one step would leave the rate at its start for good.
        fewest = 2 if 'Linear' in str(phase.get('type')) else 1
        return phase['end'] <= begin or steps >= fewest

    return [phase for phase in schedulers if not isinstance(phase, Mapping) or has_room(phase)]


@contextmanager
def following_the_config(runner: Runner) -> Iterator[None]:
    """Around a resume: if the optimiser's settings, length or batch have changed, take them up.

    mmengine keeps the checkpoint's, so a lengthened run would go on at a rate of zero.
    """
    schedulers = runner.param_schedulers
    if not isinstance(schedulers, list):
        yield
        return
    states = [scheduler.state_dict() for scheduler in schedulers]
    settings = [dict(group) for group in runner.optim_wrapper.param_groups]
    yield

    loop, saved_step = runner.train_loop, runner.iter
    steps_an_epoch = len(loop.dataloader) if isinstance(loop, EpochBasedTrainLoop) else None
    if steps_an_epoch:
        loop._iter = runner.epoch * steps_an_epoch
    groups = runner.optim_wrapper.param_groups
    loaded = [scheduler.state_dict() for scheduler in schedulers]
    in_step = all(
        s._global_step == (runner.epoch if s.by_epoch else runner.iter) for s in schedulers
    )
    unchanged = _shapes(loaded) == _shapes(states) and _shapes(groups) == _shapes(settings)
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
                if not scheduler.by_epoch or (steps_an_epoch and step % steps_an_epoch == 0):
                    scheduler.step()


def _shapes(states: list[dict]) -> list[dict]:
    return [{key: state[key] for key in state if key not in PROGRESS} for state in states]
