"""Fits the phases of a learning rate schedule into a run whose number of steps is known."""

from collections.abc import Mapping

#: A warm-up that is too long is cut to this fraction of the run.
MAX_WARM_UP = 0.1


def shorten_warm_up(phases: list[dict], max_iters: int, epoch_length: int) -> str | None:
    """Cut a warm-up that is too long for the run, in place. The next phases then begin sooner.

    A warm-up in steps is too long if it exceeds ``MAX_WARM_UP`` of the run. A warm-up in epochs
    is too long only if it lasts for the whole run.

    Args:
        phases: The configs in ``param_scheduler``.
        max_iters: The number of steps in the run.
        epoch_length: The number of steps in an epoch.

    Returns:
        A sentence for the log, or None if nothing was changed.
    """
    for warm_up in filter(_is_warm_up, phases):
        by_epoch = warm_up.get('by_epoch', True)
        old_end = warm_up['end']
        run_length = max_iters / epoch_length if by_epoch else max_iters
        fits = old_end < run_length if by_epoch else old_end <= MAX_WARM_UP * run_length
        if fits:
            continue
        exact_end = MAX_WARM_UP * run_length
        for phase in phases:
            if phase.get('by_epoch', True) != by_epoch:
                continue
            new_end = exact_end if phase.get('convert_to_iter_based') else int(exact_end)
            if phase.get('begin') == old_end:
                phase['begin'] = new_end
                if 'T_max' in phase:
                    phase['T_max'] += old_end - new_end
            elif phase.get('end') == old_end and not phase.get('begin'):
                phase['end'] = new_end
        unit = 'epochs' if by_epoch else 'steps'
        return f'The warm-up of {old_end:,g} {unit} is cut to {MAX_WARM_UP:.0%} of this run.'
    return None


def phase_has_room(phase: Mapping, max_iters: int, epoch_length: int) -> bool:
    """Return True if a scheduler's config is long enough to have its effect, and should be kept.

    A phase without an ``end`` must begin before the run ends. The other arguments are as for
    :func:`shorten_warm_up`.
    """
    begin = phase.get('begin', 0)
    if 'end' not in phase:
        first_step = begin * epoch_length if phase.get('by_epoch', True) else begin
        return first_step < max_iters
    if phase['end'] < begin:
        return True  # This mistake is kept, so that mmengine reports it.
    unit = epoch_length if phase.get('convert_to_iter_based') else 1
    steps = int(phase['end'] * unit) - int(begin * unit)
    # A linear warm-up of one step would leave the learning rate at its start value for good.
    min_steps = 2 if 'Linear' in str(phase.get('type')) else 1
    return steps >= min_steps


def _is_warm_up(phase: Mapping) -> bool:
    """Return True for a phase that begins the run at a low learning rate, and has an ``end``."""
    scheduler_type = str(phase.get('type'))
    rises = 'Linear' in scheduler_type and phase.get('start_factor', 0) < phase.get('end_factor', 1)
    starts_low = rises or 'Warmup' in scheduler_type or 'Constant' in scheduler_type
    return starts_low and not phase.get('begin') and 'end' in phase
