"""Turns the numbers or colours in a mask's file into class numbers."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ...errors import InputError, abbreviate
from ..decoding import open_image
from ..voc import IGNORE

#: Added to a packed colour, to tell it from a class number.
COLOUR = 1 << 24


def in_colour(values: Sequence | None) -> bool:
    return not all(isinstance(each, int) for each in values or ())


def mask_brightness(path: Path | str) -> np.ndarray:
    with open_image(path) as file:
        return np.asarray(file.convert('L'))


def raw_mask(
    path: Path | str, by_colour: bool = False, threshold: int | None = None, step: int = 1
) -> np.ndarray:
    """Each ``step``-th pixel's number, or else its packed colour. A palette PNG has both.

    With a ``threshold``, a pixel is 255 if it is at least so bright, and otherwise 0.
    """
    if threshold is not None:
        return np.where(mask_brightness(path)[::step, ::step] >= threshold, 255, 0)
    with open_image(path) as file:
        paletted = file.mode == 'P'
        if file.mode not in ('RGB', 'RGBA', 'LA') and not (paletted and by_colour):
            return np.asarray(file)[::step, ::step].astype(np.int32)
        colours = np.asarray(file if file.mode == 'RGB' else file.convert('RGB'))[::step, ::step]
        raw = np.ones(colours.shape[:2], np.int32)  # which ends as COLOUR
        for band in range(3):
            raw <<= 8
            raw += colours[..., band]
        if paletted:
            raw[np.asarray(file)[::step, ::step] == IGNORE] = IGNORE
    return raw


def unpack_mask_value(raw: int) -> int | tuple[int, ...]:
    """A raw value as a user would write it. A grey is a number."""
    colour = tuple((raw % COLOUR).to_bytes(3, 'big'))
    return raw if raw < COLOUR else colour[0] if len(set(colour)) == 1 else colour


def label_table(
    values: Sequence, ignore_label: int | None, void: Sequence[int] = ()
) -> dict[int, int]:
    """The label of each raw value, given each class's number or (red, green, blue)."""

    def packed(colour: Sequence[int]) -> int:
        return COLOUR + int.from_bytes(bytes(colour), 'big')

    ignored = [(value, IGNORE) for value in (IGNORE, ignore_label, *void) if value is not None]
    table: dict[int, int] = {}
    for value, label in [*ignored, *zip(values, range(len(values)), strict=True)]:
        if not isinstance(value, int):  # a grey PNG holds the colour's place in the list
            table |= {packed(value): label, label: label}
        else:
            table |= {value: label} | ({packed([value] * 3): label} if value < 256 else {})
    return table


def read_mask(
    path: Path | str,
    table: dict[int, int],
    by_colour: bool = False,
    threshold: int | None = None,
    step: int = 1,
) -> np.ndarray:
    raw, known = raw_mask(path, by_colour, threshold, step), np.array(sorted(table))
    places = np.searchsorted(known, raw).clip(max=len(known) - 1)
    if (strangers := known[places] != raw).any():
        check_values(path, np.unique(raw[strangers]).tolist(), table)
    return np.array([table[each] for each in known], np.uint8)[places]


def check_values(path: Path | str, raw: Iterable[int], table: dict[int, int]) -> None:
    if values := [unpack_mask_value(each) for each in raw if each not in table]:
        raise InputError(
            f'{path} holds {abbreviate(values)}, which is no class and is not ignored. Correct the '
            'mask, the classes or the ignore label.'
        )
