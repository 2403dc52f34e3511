"""Settles what the values in a dataset's masks mean, or asks."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from ...common.errors import InputError, abbreviate
from ..decoding import open_image
from ..formats.mask_values import COLOUR, MaskCode, unpack
from ..formats.options import ReadOptions
from ..formats.records import ClassList, Sample, numbered_class
from ..voc import IGNORE

THRESHOLD = 128

#: Black and white reach so many levels from the ends, and so many levels near white are shades.
MARGIN, MIN_SHADES = 48, 4

#: A grey patch of this side is no edge, and may be a third class.
PATCH = 7

#: Where 255 is so many times as common as all objects, it is probably an object too.
WHITE_RATIO = 10


def stated_code(listed: ClassList, options: ReadOptions) -> MaskCode:
    """Return the code as far as the flags and the dataset's class list state it."""
    values = options.mask_values or ((0, IGNORE) if options.mask_threshold else listed.values)
    ignored = [*listed.void, *([] if options.ignore_label is None else [options.ignore_label])]
    return MaskCode(list(values or ()), ignored, options.mask_threshold)


def default_values(count: int, ignore_label: int | None) -> list[int]:
    return [value for value in range(count + 1) if value != ignore_label][:count]


def are_blurred(samples: Sequence[Sample]) -> bool:
    """Return True for masks of black and white that JPEG or resizing has given grey edges."""
    levels: Counter[int] = Counter()
    for sample in samples:
        for raw, count in sample.pixels.items():
            levels[raw if raw < COLOUR else raw >> 8 & 255] += count  # green
    # JPEG leaves flat areas within a level or so. A dark or a light class would lie further off.
    pure = sum(count for level, count in levels.items() if min(level, 255 - level) < MIN_SHADES)
    masks = (sample.mask for sample in samples if sample.mask)
    return (
        _are_shades(list(levels))
        and pure > levels.total() / 2
        and not any(map(_has_grey_patch, masks))
    )


def choose_code(
    samples: Sequence[Sample], listed: ClassList, options: ReadOptions, is_lossy: bool
) -> tuple[list[str], MaskCode]:
    """Return the classes of a new dataset, and the code of its masks."""
    code, classes = stated_code(listed, options), list(options.classes or listed.names)
    if is_lossy and not (code.threshold or options.mask_values):
        raise InputError(
            f'Masks such as {samples[0].mask} have a lossy format, which blurs class numbers. '
            f'If they are black and white, pass --mask-threshold {THRESHOLD}. If not, export PNGs.'
        )
    if repeated := [value for value, count in Counter(code.values).items() if count > 1]:
        raise InputError(
            f'Two classes have the mask value {abbreviate(repeated)}. Give each its own.'
        )
    if code.in_colour and options.ignore_label not in (None, IGNORE):
        raise InputError(
            'The class list gives colours, and --ignore-label is a number. Leave it out, or save '
            'the masks as numbers and give --mask-values.'
        )
    shared = [name for name in listed.names if name in classes]
    if not options.mask_values and [name for name in classes if name in shared] != shared:
        raise InputError(
            f"The dataset's class list has the order {abbreviate(listed.names, 10)}. Keep it in "
            '--classes, or give --mask-values too.'
        )
    values = list(code.values) or _values_in(samples, len(classes), options.ignore_label)
    classes = classes or list(map(numbered_class, values))
    if (
        options.ignore_label is not None and options.ignore_label in values
    ):  # the files list it as a class
        if len(values) == len(classes):
            del classes[values.index(options.ignore_label)]
        values.remove(options.ignore_label)
    if len(values) != len(classes) or len(values) < 2:
        raise InputError(
            f'There are {len(classes)} classes for {len(values)} mask values. Give as many '
            '--classes as --mask-values, at least 2 with the background.'
        )
    return classes, MaskCode(values, code.ignored, code.threshold)


def _values_in(samples: Sequence[Sample], count: int, ignore_label: int | None) -> list[int]:
    """Return the classes' values, where nothing states them and the masks leave no doubt."""
    pixels: Counter = Counter()
    for sample in samples:
        pixels.update({unpack(raw): amount for raw, amount in sample.pixels.items()})
    if colours := [value for value in pixels if not isinstance(value, int)]:
        raise InputError(
            f'The masks hold colours, such as {abbreviate(colours)}. Save one number a pixel, '
            'or add a labelmap.txt with a line such as `road:128,64,128::` for each class.'
        )
    if set(pixels) == {0, IGNORE} and ignore_label is None:
        return [0, IGNORE]  # with white ignored, there would be nothing to tell apart
    objects = sorted(set(pixels) - {0, IGNORE, ignore_label})
    white_alone = any(set(map(unpack, s.pixels)) - {0} == {IGNORE} for s in samples)
    white_is_common = pixels[IGNORE] > WHITE_RATIO * sum(pixels[value] for value in objects)
    if ignore_label != IGNORE and (white_is_common or (white_alone and len(objects) == 1)):
        raise InputError(
            f'The masks hold {abbreviate([0, *objects], 10)} and 255, which may mark objects too. '
            'If all but 0 is one class, pass --mask-threshold 1. If 255 is a class of its own, '
            'give --mask-values. If it is to be ignored, pass --ignore-label 255.'
        )
    if not count and objects and (objects[-1] > 13 + 3 * len(objects) or _are_shades(objects)):
        raise InputError(
            f'The masks hold {abbreviate(sorted(pixels), 12)}, which may be shades and not class '
            f'numbers. If they are black and white, pass --mask-threshold {THRESHOLD}. If not, '
            "give each class's value with --mask-values, and one to ignore with --ignore-label."
        )
    if count:
        return default_values(count, ignore_label)
    return [value for value in range(max(objects, default=0) + 1) if value != ignore_label]


def _are_shades(levels: Sequence[int]) -> bool:
    return sum(255 - MARGIN < level < 255 for level in levels) >= MIN_SHADES and max(levels) < 256


def _has_grey_patch(path: Path) -> bool:
    with open_image(path) as file:
        brightness = np.asarray(file.convert('L'))
    grey = (brightness > MARGIN // 3) & (brightness < 255 - MARGIN // 3)
    return bool(
        cv2.erode(grey.view(np.uint8), np.ones((PATCH, PATCH), np.uint8), borderValue=0).any()
    )
