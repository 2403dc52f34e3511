"""Checks of a backbone's arguments.

A check takes the argument's ``name``, for the error message, and its ``value``. It returns the
checked value, or raises an ``InputError`` that says what to write instead.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar

from ..common.errors import InputError

NUM_STAGES = 4
#: The stride of each stage, unless ``output_stride`` limits it.
STAGE_STRIDES = (4, 8, 16, 32)

T = TypeVar('T')


def one_of(name: str, value: T, choices: Collection[T]) -> T:
    """Return ``value`` if it equals one of ``choices`` and has that choice's type, else raise."""
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise InputError(f'{name} must be one of {", ".join(map(repr, choices))}, not {value!r}.')
    return value


def positive(name: str, value: Any) -> int:
    """Return ``value`` if it is a positive integer, else raise."""
    if not _is_positive(value):
        raise InputError(f'{name} must be a positive integer, not {value!r}.')
    return value


def four_positive(name: str, value: Any) -> tuple[int, ...]:
    """Return ``value`` as a tuple if it is a sequence of four positive integers, else raise."""
    if not (isinstance(value, Sequence) and len(value) == 4 and all(map(_is_positive, value))):
        raise InputError(f'{name} must be four positive integers, not {value!r}.')
    return tuple(value)


def size(name: str, value: Any) -> tuple[int, int]:
    """Return (height, width) from a pair of positive integers, or from one integer for both."""
    sides = value if isinstance(value, Sequence) else (value, value)
    if len(sides) != 2 or not all(map(_is_positive, sides)):
        raise InputError(f'{name} must be one positive integer or (height, width), not {value!r}.')
    return sides[0], sides[1]


def stage_grids(name: str, value: Any) -> list[tuple[int, int]]:
    """Return the (height, width) of each stage's feature map, for an input of size ``value``.

    The stages are taken to have strides 4, 8, 16 and 32, and sizes are rounded up.
    """
    height, width = size(name, value)
    return [(math.ceil(height / stride), math.ceil(width / stride)) for stride in STAGE_STRIDES]


def rate(name: str, value: Any) -> float:
    """Return ``value`` if it is a number that is at least 0 and below 1, else raise."""
    if not (isinstance(value, int | float) and 0 <= value < 1):
        raise InputError(f'{name} must be at least 0 and below 1, not {value!r}.')
    return value


def layer_cfg(name: str, value: Any, default: str) -> dict:
    """Return a copy of a layer's config dict, or ``dict(type=default)`` if ``value`` is None."""
    if value is None:
        return {'type': default}
    if not (isinstance(value, Mapping) and 'type' in value):
        raise InputError(f'{name} must be like dict(type={default!r}), not {value!r}.')
    return dict(value)


def stage_indices(name: str, value: Any) -> tuple[int, ...]:
    """Return one stage index or several as a tuple of numbers from 0 to 3. -1 is the last stage."""
    indices = value if isinstance(value, Sequence) else (value,)
    if not indices or not all(type(i) is int and -NUM_STAGES <= i < NUM_STAGES for i in indices):
        raise InputError(f'{name} must name stages from 0 to 3, such as (2, 3), not {value!r}.')
    return tuple(i % NUM_STAGES for i in indices)


def refuse_unknown(backbone: str, unknown: Mapping[str, Any], known: Collection[str]) -> None:
    """Raise an ``InputError`` with advice if the backbone was given any ``unknown`` arguments.

    Such arguments are typos, or were inherited from the backbone of a base config.

    Args:
        backbone: The backbone's type, for the message.
        unknown: The keyword arguments that the backbone does not take.
        known: The names that it does take, from which a correction is suggested.
    """
    advice = []
    if names := [name for name in unknown if name != 'pretrained']:
        close = get_close_matches(names[0], known, n=1, cutoff=0.8)
        advice.append(
            f'{backbone} has no argument {", ".join(names)}. '
            + (f'Did you mean {close[0]}? ' if close else '')
            + "To replace a base config's backbone, write "
            f'backbone=dict(_delete_=True, type={backbone!r}, ...).'
        )
    if 'pretrained' in unknown:
        advice.append(
            f'{backbone} does not take pretrained={unknown["pretrained"]!r}. Set '
            "model.pretrained=None, and give weights as init_cfg=dict(type='Pretrained', "
            'checkpoint=...) in the backbone.'
        )
    if advice:
        raise InputError(' '.join(advice))


def _is_positive(value: Any) -> bool:
    return type(value) is int and value > 0
