"""Counts what is in a dataset, and settles what its masks' values mean."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...errors import InputError, abbreviate
from ..formats.annotations import ALIKE, IGNORED, OUT_OF_RANGE, Annotations, Sample
from ..formats.mask_values import COLOUR, in_colour, label_table, read_mask, unpack_mask_value
from ..voc import IGNORE
from . import painting
from .blurred_masks import THRESHOLD, are_shaded
from .reading import Contents

MAX_MASK_CLASSES = 255
TOO_MANY = 'There are {} classes, and a mask has room for 255 beside the ignored. Merge some.'
#: Where 255 is so many times as common as all objects, it is probably the object.
STRAY = 10


@dataclass
class DatasetStatistics:
    contents: Contents
    #: The height and width of each readable image.
    sizes: list[tuple[int, int]] = field(default_factory=list)
    #: By split and class: the images that show it, and its instances or pixels.
    images: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    amounts: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    #: For masks: the label of each raw value.
    table: dict[int, int] = field(default_factory=dict)

    @property
    def annotations(self) -> Annotations:
        return self.contents.annotations

    @property
    def classes(self) -> list[str]:
        return self.annotations.classes or []

    @property
    def median_size(self) -> tuple[int, int]:
        """The short side and the long side."""
        short, long = np.median(np.sort(self.sizes, axis=1), axis=0)
        return round(short), round(long)

    def mask(self, item: Sample, step: int = 1) -> np.ndarray | None:
        """The class number of each ``step``-th pixel of an item, if it is for a segmenter."""
        if item.mask:
            return read_mask(
                item.mask,
                self.table,
                in_colour(self.annotations.values),
                self.annotations.threshold,
                step,
            )
        if not (self.contents.listing.paints and item.size):
            return None
        numbers = {name: label for label, name in enumerate(self.classes)}
        return painting.paint(painting.regions(item, numbers), item.size, item.image)[
            ::step, ::step
        ]


def compute_statistics(
    contents: Contents, mask_values: Sequence[int] | None = None, ignore_label: int | None = None
) -> DatasetStatistics:
    """Adds its findings to the annotations, and for masks settles its classes and their values."""
    annotations = contents.annotations
    result = DatasetStatistics(contents, [each.frames[0] for each in contents.images.values()])
    if masks := [contents.masks[item.mask] for item in annotations.items if item.mask]:
        pixels: Counter = Counter()
        for mask in masks:
            pixels.update({unpack_mask_value(raw): count for raw, count in mask.pixels.items()})
        if not mask_values:
            _check_sharp(contents)
        result.table = _settle_values(annotations, pixels, mask_values, ignore_label)
    elif contents.listing.paints and len(result.classes) > MAX_MASK_CLASSES:
        raise InputError(TOO_MANY.format(len(result.classes)))
    for item in annotations.items:
        if item.mask:
            amounts = _by_class(item, contents.masks[item.mask].pixels, result)
        else:
            amounts = Counter(each.name for each in item.instances if not each.ignored)
        annotations.findings[IGNORED] += [
            item.image.name for each in item.instances if each.ignored
        ]
        for name, amount in amounts.items():
            result.images[item.split, name] += 1
            result.amounts[item.split, name] += amount
    spellings: dict[str, str] = {}
    for name in result.classes:
        if (other := spellings.setdefault(_spelling(name), name)) != name:
            annotations.findings[ALIKE].append(f'{other!r} and {name!r}')
    return result


def _check_sharp(contents: Contents) -> None:
    annotations = contents.annotations
    remedy = f'If they are black and white, pass --mask-threshold {THRESHOLD}. If not,'
    if contents.listing.format == 'jpeg_masks' and not annotations.threshold:
        raise InputError(
            f'Masks such as {next(iter(contents.masks))} have a lossy format, which blurs their '
            f'class numbers. {remedy} export them as PNG.'
        )
    numbers = [each for each in contents.masks.values() if max(each.pixels) < COLOUR]
    if not annotations.classes and are_shaded(numbers):
        raise InputError(f'The masks hold shades of grey. {remedy} name them all with --classes.')


def _spelling(name: str) -> str:
    """The same for names that differ in case, spacing, width, a final point or a plural."""
    plain = re.sub(r'[\s_\0]|\.0*$', '', unicodedata.normalize('NFKC', name).casefold())
    return plain.removesuffix('s')


def _settle_values(
    annotations: Annotations, pixels: Counter, given: Sequence[int] | None, ignore_label: int | None
) -> dict[int, int]:
    values = list(given or ((0, IGNORE) if annotations.threshold else annotations.values or ()))
    _check_code(annotations, values, bool(given), ignore_label)
    if not values and set(pixels) == {0, IGNORE} and ignore_label is None:
        values = [0, IGNORE]  # with white ignored, there would be nothing to tell apart
    if not values:
        seen = set(pixels)
        if colours := [each for each in seen if not isinstance(each, int)]:
            raise InputError(
                f'The masks hold colours, such as {abbreviate(colours)}. Save one number a pixel, '
                'or add a labelmap.txt with a line such as `road:128,64,128::` for each class.'
            )
        numbers = sorted(n for n in seen - {IGNORE, ignore_label} if isinstance(n, int))
        binary = pixels[IGNORE] > STRAY * sum(pixels[n] for n in numbers if n)
        binary &= ignore_label != IGNORE
        if binary or (numbers and numbers[-1] > 10 + 3 * len(numbers) and not annotations.classes):
            listed = ' '.join(map(str, [*numbers, *[IGNORE] * (IGNORE in seen)][:12]))
            raise InputError(
                f'The masks hold {listed}, which may be shades and not class numbers. Give each '
                "class's value with --mask-values, and a value to pass over with --ignore-label."
            )
        top = len(annotations.classes) if annotations.classes else max(numbers, default=0)
        values = [each for each in range(top + 1) if each != ignore_label]
        values = values[: len(annotations.classes)] if annotations.classes else values
    annotations.classes = annotations.classes or [f'class {value}' for value in values]
    if ignore_label in values:  # the files list it as a class
        if len(values) == len(annotations.classes):
            del annotations.classes[values.index(ignore_label)]
        values.remove(ignore_label)
    if len(annotations.classes) > MAX_MASK_CLASSES:
        raise InputError(TOO_MANY.format(len(annotations.classes)))
    if len(values) != len(annotations.classes) or len(values) < 2:
        raise InputError(
            f'There are {len(annotations.classes)} classes for {len(values)} mask values. Give as '
            f'many --classes as --mask-values, at least 2 with the background.'
        )
    annotations.values = values
    return label_table(values, ignore_label, annotations.void_values)


def _check_code(
    annotations: Annotations, values: list, given: bool, ignore_label: int | None
) -> None:
    if repeated := [each for each, count in Counter(values).items() if count > 1]:
        raise InputError(
            f'Two classes have the mask value {abbreviate(repeated)}. Give each its own.'
        )
    if in_colour(values) and ignore_label not in (None, IGNORE):
        raise InputError(
            'The class list gives colours, and --ignore-label is a number. Leave it out, or save '
            'the masks as numbers and give --mask-values.'
        )
    ours, theirs = annotations.classes or [], annotations.replaced_classes
    if not given and [n for n in ours if n in theirs] != [n for n in theirs if n in ours]:
        raise InputError(
            f"The dataset's class list has the order {abbreviate(theirs, 10)}. Keep it in "
            '--classes, or give --mask-values too.'
        )


def _by_class(item: Sample, pixels: dict[int, int], result: DatasetStatistics) -> Counter[str]:
    if strangers := [unpack_mask_value(raw) for raw in pixels if raw not in result.table]:
        result.annotations.findings[OUT_OF_RANGE].append(
            f'{item.mask} has {abbreviate(strangers)} (see --ignore-label and --classes)'
        )
    amounts: Counter[str] = Counter()
    for raw, count in pixels.items():
        if (label := result.table.get(raw, IGNORE)) != IGNORE:
            amounts[result.classes[label]] += count
    return amounts
