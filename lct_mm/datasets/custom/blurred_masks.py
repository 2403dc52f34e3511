"""Recognises masks of black and white that JPEG or resizing has given grey edges."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import cv2
import numpy as np

from ..formats.mask_values import COLOUR, mask_brightness
from .fingerprints import MaskSummary

THRESHOLD = 128
#: Black and white reach so many levels from the ends.
MARGIN = 48
#: So many levels just under white are no class numbers.
MIN_SHADES = 4
#: A grey patch of this side is no edge, and may be a third class.
PATCH = 7


def are_shaded(masks: Iterable[MaskSummary]) -> bool:
    levels = {_level(raw) for mask in masks for raw in mask.pixels}
    return sum(255 - MARGIN < each < 255 for each in levels) >= MIN_SHADES and max(levels) < 256


def are_blurred(masks: Mapping[Path, MaskSummary]) -> bool:
    """Whether the masks are black and white, with shades at the edges only."""
    if not are_shaded(masks.values()):
        return False
    pixels: Counter[int] = Counter()
    for mask in masks.values():
        for raw, count in mask.pixels.items():
            pixels[_level(raw)] += count
    # JPEG leaves flat areas within a level or so. A dark or a light class would lie further off.
    pure = sum(count for level, count in pixels.items() if min(level, 255 - level) < MIN_SHADES)
    return pure > pixels.total() / 2 and not any(map(_has_grey_patch, masks))


def _level(raw: int) -> int:
    return raw if raw < COLOUR else raw >> 8 & 255  # green


def _has_grey_patch(path: Path) -> bool:
    brightness = mask_brightness(path)
    grey = (brightness > MARGIN // 3) & (brightness < 255 - MARGIN // 3)
    return bool(
        cv2.erode(grey.view(np.uint8), np.ones((PATCH, PATCH), np.uint8), borderValue=0).any()
    )
