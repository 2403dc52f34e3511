"""Decides which class each value in a dataset's masks stands for, or asks the user."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from ...common.errors import InputError, abbreviate
from ..decoding import open_image
from ..formats.file_tree import FileTree
from ..formats.findings import Finding, FindingKind
from ..formats.mask_values import COLOUR_OFFSET, MaskCode, unpack_raw_value
from ..formats.options import ReadOptions
from ..formats.records import ClassList, Sample, numbered_class
from ..voc import IGNORE_INDEX
from .check import CheckedSamples, check_files
from .detect import Labels
from .fingerprints import FileReader
from .request import Request

#: The brightness that separates black from white in a blurred mask.
DEFAULT_THRESHOLD = 128

#: A grey level that is closer than this to 255 is a shade of white.
SHADE_MARGIN = 48

#: This many different shades of white suggest blur, and not class numbers.
MIN_SHADES = 4

#: A level that is closer than this to 0 or 255 is pure black or white. JPEG leaves flat areas
#: within a level or two, while a dark or a light class would lie further off.
PURE_MARGIN = 4

#: A level that is further than this from both 0 and 255 is grey.
GREY_MARGIN = 16

#: A grey square with this side is too large to be a blurred edge, and may be a third class.
GREY_PATCH_SIDE = 7

#: If 255 is this many times as common as all objects together, it probably marks objects too.
WHITE_RATIO = 10


def check_with_masks(
    request: Request, labels: Labels, classes: list[str], files: FileTree, reader: FileReader
) -> tuple[CheckedSamples, list[str], MaskCode]:
    """Check the images and mask files, and return the samples, the classes and the mask code.

    ``classes`` are the names that the user or the config gave. For a new dataset, the classes and
    the code are chosen here, and blurred black and white masks get a threshold.
    """
    options = request.options
    listed = labels.class_lists[0] if labels.class_lists else ClassList([])
    code = _known_code(request, listed, classes)
    checked = check_files(labels, files, reader, code)
    if request.purpose != 'new' or not checked.samples:
        return checked, classes, code
    may_be_binary = not (code.values or code.ignored) and len(classes or listed.names) <= 2
    if may_be_binary and _are_blurred(checked.samples):
        masks = [sample.mask for sample in checked.samples if len(sample.pixels) > 2]
        blurred = [Finding(FindingKind.BLURRED, files.name(mask)) for mask in masks if mask]
        options = replace(options, mask_threshold=DEFAULT_THRESHOLD)
        checked = check_files(labels, files, reader, _stated_code(listed, options))
        checked = checked._replace(findings=[*checked.findings, *blurred])
    is_lossy = labels.format == 'jpeg_masks'
    classes, code = _choose_code(checked.samples, listed, options, is_lossy)
    return checked, classes, code


def _known_code(request: Request, listed: ClassList, classes: Sequence[str]) -> MaskCode:
    """Return the mask code as far as it is known before the masks are read."""
    options = request.options
    stated = _stated_code(listed, options)
    if request.purpose == 'new':
        return stated
    if request.purpose == 'test' and set(listed.names) & set(classes):
        # Another folder may number its classes differently, so they are matched by name.
        values = listed.values or default_values(len(listed.names), options.ignore_label)
        by_name = dict(zip(listed.names, values, strict=True))
        return replace(stated, values=[by_name.get(name) for name in classes])
    if options.mask_values or options.mask_threshold:
        return stated
    return replace(stated, values=default_values(len(classes), options.ignore_label))


def _stated_code(listed: ClassList, options: ReadOptions) -> MaskCode:
    """Return the mask code as far as the flags and the dataset's class list state it."""
    values = options.mask_values or ((0, IGNORE_INDEX) if options.mask_threshold else listed.values)
    ignored = list(listed.void)
    if options.ignore_label is not None:
        ignored.append(options.ignore_label)
    return MaskCode(list(values or ()), ignored, options.mask_threshold)


def default_values(count: int, ignore_label: int | None) -> list[int]:
    """Return the default mask values of ``count`` classes: 0, 1, 2... without ``ignore_label``."""
    return [value for value in range(count + 1) if value != ignore_label][:count]


def _are_blurred(samples: Sequence[Sample]) -> bool:
    """Return True if the masks are black and white, with grey edges from JPEG or resizing."""
    levels: Counter[int] = Counter()
    for sample in samples:
        for raw, count in sample.pixels.items():
            level = raw if raw < COLOUR_OFFSET else (raw >> 8) & 255  # For a colour, green is used.
            levels[level] += count
    pure = sum(count for level, count in levels.items() if min(level, 255 - level) < PURE_MARGIN)
    masks = (sample.mask for sample in samples if sample.mask)
    return (
        _are_shades(list(levels))
        and pure > levels.total() / 2
        and not any(map(_has_grey_patch, masks))
    )


def _choose_code(
    samples: Sequence[Sample], listed: ClassList, options: ReadOptions, is_lossy: bool
) -> tuple[list[str], MaskCode]:
    """Return the classes of a new dataset and its mask code, or raise if the two conflict."""
    code = _stated_code(listed, options)
    classes = list(options.classes or listed.names)
    if is_lossy and not (code.threshold or options.mask_values):
        raise InputError(
            f'Masks such as {samples[0].mask} have a lossy format, which blurs class numbers. '
            f'If they are black and white, pass --mask-threshold {DEFAULT_THRESHOLD}. '
            'If not, export PNGs.'
        )
    if repeated := [value for value, count in Counter(code.values).items() if count > 1]:
        raise InputError(
            f'Two classes have the mask value {abbreviate(repeated)}. Give each its own.'
        )
    if code.in_colour and options.ignore_label not in (None, IGNORE_INDEX):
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
    values = list(code.values) or _infer_values(samples, len(classes), options.ignore_label)
    classes = classes or list(map(numbered_class, values))
    if options.ignore_label is not None and options.ignore_label in values:
        # The dataset lists the ignored value as a class, so that class is removed.
        if len(values) == len(classes):
            del classes[values.index(options.ignore_label)]
        values.remove(options.ignore_label)
    if len(values) != len(classes) or len(values) < 2:
        raise InputError(
            f'There are {len(classes)} classes for {len(values)} mask values. Give as many '
            '--classes as --mask-values, at least 2 with the background.'
        )
    return classes, MaskCode(values, code.ignored, code.threshold)


def _infer_values(samples: Sequence[Sample], count: int, ignore_label: int | None) -> list[int]:
    """Infer the classes' mask values from the masks, or raise if the masks are ambiguous.

    ``count`` is the number of classes, or 0 if it is unknown.
    """
    pixels: Counter = Counter()
    for sample in samples:
        pixels.update({unpack_raw_value(raw): amount for raw, amount in sample.pixels.items()})
    if colours := [value for value in pixels if not isinstance(value, int)]:
        raise InputError(
            f'The masks hold colours, such as {abbreviate(colours)}. Save one number a pixel, '
            'or add a labelmap.txt with a line such as `road:128,64,128::` for each class.'
        )
    if set(pixels) == {0, IGNORE_INDEX} and ignore_label is None:
        return [0, IGNORE_INDEX]  # If white were ignored, only one class would be left.
    objects = sorted(set(pixels) - {0, IGNORE_INDEX, ignore_label})
    some_mask_is_only_white = any(
        set(map(unpack_raw_value, sample.pixels)) - {0} == {IGNORE_INDEX} for sample in samples
    )
    white_is_common = pixels[IGNORE_INDEX] > WHITE_RATIO * sum(pixels[value] for value in objects)
    white_may_be_object = white_is_common or (some_mask_is_only_white and len(objects) == 1)
    if ignore_label != IGNORE_INDEX and white_may_be_object:
        raise InputError(
            f'The masks hold {abbreviate([0, *objects], 10)} and 255, which may mark objects too. '
            'If all but 0 is one class, pass --mask-threshold 1. If 255 is a class of its own, '
            'give --mask-values. If it is to be ignored, pass --ignore-label 255.'
        )
    # Class numbers are fairly dense, so a few large values suggest grey levels.
    are_sparse = bool(objects) and objects[-1] > 13 + 3 * len(objects)
    if not count and (are_sparse or _are_shades(objects)):
        raise InputError(
            f'The masks hold {abbreviate(sorted(pixels), 12)}, which may be shades and not class '
            f'numbers. If they are black and white, pass --mask-threshold {DEFAULT_THRESHOLD}. '
            "If not, give each class's value with --mask-values, and one to ignore with "
            '--ignore-label.'
        )
    if count:
        return default_values(count, ignore_label)
    return [value for value in range(max(objects, default=0) + 1) if value != ignore_label]


def _are_shades(levels: Sequence[int]) -> bool:
    """Return True if 8-bit values include several shades of white, as blurred edges give."""
    return (
        sum(255 - SHADE_MARGIN < level < 255 for level in levels) >= MIN_SHADES
        and max(levels) < 256
    )


def _has_grey_patch(path: Path) -> bool:
    """Return True if a mask has a grey area that is too large to be a blurred edge."""
    with open_image(path) as file:
        brightness = np.asarray(file.convert('L'))
    grey = (brightness > GREY_MARGIN) & (brightness < 255 - GREY_MARGIN)
    patch = np.ones((GREY_PATCH_SIDE, GREY_PATCH_SIDE), np.uint8)
    return bool(cv2.erode(grey.view(np.uint8), patch, borderValue=0).any())
