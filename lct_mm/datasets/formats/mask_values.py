"""Turns the numbers or colours in a mask's file into class numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ...common.errors import InputError, abbreviate
from ..decoding import open_image
from ..voc import IGNORE_INDEX

#: The offset that is added to a colour packed as 0xRRGGBB, so that it cannot equal a class number.
COLOUR_OFFSET = 1 << 24


@dataclass(frozen=True)
class MaskCode:
    """The mapping from the pixel values in a dataset's mask files to class numbers.

    A *raw value* is a pixel as the file stores it: a number, or a colour packed into one integer.
    """

    #: Each class's number or (red, green, blue). None stands for a class that the masks lack.
    values: Sequence = ()
    #: The numbers that are ignored, besides 255.
    ignored: Sequence[int] = ()
    #: If given, a pixel is read as 255 if its brightness reaches this level, and otherwise as 0.
    threshold: int | None = None

    @property
    def in_colour(self) -> bool:
        """Whether the classes are given as colours, and not as numbers."""
        return any(isinstance(value, Sequence) for value in self.values)

    @cached_property
    def table(self) -> dict[int, int]:
        """The class number of each known raw value. Ignored values map to 255."""
        table: dict[int, int] = {}
        ignored = [(IGNORE_INDEX, value) for value in (IGNORE_INDEX, *self.ignored)]
        for label, value in [*ignored, *enumerate(self.values)]:
            if isinstance(value, Sequence):
                table[_pack_colour(value)] = label
                table[label] = label  # A grey PNG holds the colour's position in the list.
            elif value is not None:
                table[value] = label
                if value < 256:  # An RGB file holds the number as a grey.
                    table[_pack_colour([value] * 3)] = label
        return table

    def read_raw(self, path: Path | str, step: int = 1) -> np.ndarray:
        """Return a mask's raw values, for every ``step``-th row and column."""
        with open_image(path) as file:
            if self.threshold is not None:
                brightness = np.asarray(file.convert('L'))[::step, ::step]
                return np.where(brightness >= self.threshold, 255, 0)
            paletted = file.mode == 'P'
            if file.mode not in ('RGB', 'RGBA', 'LA') and not (paletted and self.in_colour):
                return np.asarray(file)[::step, ::step].astype(np.int32)
            colours = np.asarray(file.convert('RGB'))[::step, ::step]
            # Three shifts by 8 bits turn this initial 1 into COLOUR_OFFSET.
            raw = np.ones(colours.shape[:2], np.int32)
            for band in range(3):
                raw <<= 8
                raw += colours[..., band]
            if paletted:
                raw[np.asarray(file)[::step, ::step] == IGNORE_INDEX] = IGNORE_INDEX
        return raw

    def read(self, path: Path | str, step: int = 1) -> np.ndarray:
        """Return a mask's class numbers, for every ``step``-th row and column.

        Ignored pixels are 255. A value that is neither a class nor ignored raises an
        ``InputError``.
        """
        raw = self.read_raw(path, step)
        known = np.array(sorted(self.table))
        positions = np.searchsorted(known, raw).clip(max=len(known) - 1)
        if (unknown := known[positions] != raw).any():
            values = [unpack_raw_value(value) for value in np.unique(raw[unknown]).tolist()]
            raise InputError(
                f'{path} holds {abbreviate(values)}, which is neither a class nor ignored. Correct '
                'the mask, the classes or the ignore label.'
            )
        return np.array([self.table[value] for value in known], np.uint8)[positions]


def unpack_raw_value(raw: int) -> int | tuple[int, ...]:
    """Return a raw mask value as a number or as (red, green, blue). A grey becomes a number."""
    if raw < COLOUR_OFFSET:
        return raw
    colour = tuple((raw - COLOUR_OFFSET).to_bytes(3, 'big'))
    return colour[0] if len(set(colour)) == 1 else colour


def _pack_colour(colour: Sequence[int]) -> int:
    """Return the raw mask value of a (red, green, blue) colour."""
    return COLOUR_OFFSET + int.from_bytes(bytes(colour), 'big')
