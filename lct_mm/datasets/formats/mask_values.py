"""Turns the numbers or colours in a mask's file into class numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ...common.errors import InputError, abbreviate
from ..decoding import open_image
from ..voc import IGNORE

#: Added to a packed colour, to tell it from a class number.
COLOUR = 1 << 24


@dataclass(frozen=True)
class MaskCode:
    """What the pixels of a dataset's masks mean."""

    #: Each class's number or (red, green, blue). None stands for a class that the masks lack.
    values: Sequence = ()
    #: The numbers that are ignored, besides 255.
    ignored: Sequence[int] = ()
    #: If given, a pixel is 255 where it is at least so bright, and otherwise 0.
    threshold: int | None = None

    @property
    def in_colour(self) -> bool:
        return any(isinstance(value, Sequence) for value in self.values)

    @cached_property
    def table(self) -> dict[int, int]:
        """The label of each raw value."""
        table: dict[int, int] = {}
        ignored = [(IGNORE, value) for value in (IGNORE, *self.ignored)]
        for label, value in [*ignored, *enumerate(self.values)]:
            if isinstance(value, Sequence):  # a grey PNG holds the colour's place in the list
                table |= {_packed(value): label, label: label}
            elif value is not None:
                table |= {value: label} | ({_packed([value] * 3): label} if value < 256 else {})
        return table

    def read_raw(self, path: Path | str, step: int = 1) -> np.ndarray:
        """Return each ``step``-th pixel's number, or else its packed colour."""
        with open_image(path) as file:
            if self.threshold is not None:
                brightness = np.asarray(file.convert('L'))[::step, ::step]
                return np.where(brightness >= self.threshold, 255, 0)
            paletted = file.mode == 'P'
            if file.mode not in ('RGB', 'RGBA', 'LA') and not (paletted and self.in_colour):
                return np.asarray(file)[::step, ::step].astype(np.int32)
            colours = np.asarray(file.convert('RGB'))[::step, ::step]
            raw = np.ones(colours.shape[:2], np.int32)  # which ends as COLOUR
            for band in range(3):
                raw <<= 8
                raw += colours[..., band]
            if paletted:
                raw[np.asarray(file)[::step, ::step] == IGNORE] = IGNORE
        return raw

    def read(self, path: Path | str, step: int = 1) -> np.ndarray:
        """Return a mask as class numbers, with 255 for all that is ignored."""
        raw, known = self.read_raw(path, step), np.array(sorted(self.table))
        places = np.searchsorted(known, raw).clip(max=len(known) - 1)
        if (unknown := known[places] != raw).any():
            values = [unpack(value) for value in np.unique(raw[unknown]).tolist()]
            raise InputError(
                f'{path} holds {abbreviate(values)}, which is no class and is not ignored. Correct '
                'the mask, the classes or the ignore label.'
            )
        return np.array([self.table[value] for value in known], np.uint8)[places]


def unpack(raw: int) -> int | tuple[int, ...]:
    """Return a raw value as a user would write it. A grey is a number."""
    if raw < COLOUR:
        return raw
    colour = tuple((raw - COLOUR).to_bytes(3, 'big'))
    return colour[0] if len(set(colour)) == 1 else colour


def _packed(colour: Sequence[int]) -> int:
    return COLOUR + int.from_bytes(bytes(colour), 'big')
