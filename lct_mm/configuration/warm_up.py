"""Fits a schedule's phases into a run whose number of steps is known."""

from collections.abc import Mapping

#: The longest that a warm-up takes of a run, unless the config states it in epochs that fit.
MAX_WARM_UP = 0.1


def shorten_warm_up(phases: list[dict], max_iters: int, epoch_length: int) -> str | None:
    """Shorten the warm-up in place, and say so. The phases that follow it then begin sooner."""
    for warm_up in filter(_is_warm_up, phases):
        by_epoch, old = warm_up.get('by_epoch', True), warm_up['end']
        length = max_iters / epoch_length if by_epoch else max_iters
        if old < length if by_epoch else old <= MAX_WARM_UP * length:
            continue
        new = MAX_WARM_UP * length
        for phase in (each for each in phases if each.get('by_epoch', True) == by_epoch):
            end = new if phase.get('convert_to_iter_based') else int(new)
            if phase.get('begin') == old:
                phase['begin'] = end
                if 'T_max' in phase:
                    phase['T_max'] += old - end
            elif phase.get('end') == old and not phase.get('begin'):
                phase['end'] = end
        unit = 'epochs' if by_epoch else 'steps'
        return f'The warm-up of {old:,g} {unit} is cut to {MAX_WARM_UP:.0%} of this run.'
    return None


def has_room(phase: Mapping, max_iters: int, epoch_length: int) -> bool:
    """Whether a phase would get enough steps to have its effect."""
    begin, by_epoch = phase.get('begin', 0), phase.get('by_epoch', True)
    if 'end' not in phase:
        return begin * (epoch_length if by_epoch else 1) < max_iters
    unit = epoch_length if phase.get('convert_to_iter_based') else 1
    steps = int(phase['end'] * unit) - int(begin * unit)
    # A linear warm-up of one step would leave the learning rate at its start for good.
    fewest = 2 if 'Linear' in str(phase.get('type')) else 1
    return phase['end'] < begin or steps >= fewest  # mmengine names the first mistake


def _is_warm_up(phase: Mapping) -> bool:
    kind = str(phase.get('type'))
    rises = 'Linear' in kind and phase.get('start_factor', 0) < phase.get('end_factor', 1)
    starts_low = rises or 'Warmup' in kind or 'Constant' in kind
    return starts_low and not phase.get('begin') and 'end' in phase
