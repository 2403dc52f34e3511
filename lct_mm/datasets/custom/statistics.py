"""Opens every file of a dataset, and counts what is in it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np

from ...errors import InputError, abbreviate
from ...progress import Progress, no_progress
from ..formats.annotations import ALIKE, IGNORED, OUT_OF_RANGE, UNREADABLE, Annotations, Sample
from ..formats.mask_folders import in_colour, label_table, raw_mask, unpack_mask_value
from ..images import read_image
from ..voc import IGNORE

CHUNK = 256
MAX_MASK_CLASSES = 255
#: Where 255 is so many times as common as all objects, it is probably the object.
STRAY = 10


@dataclass
class DatasetStatistics:
    annotations: Annotations
    #: The height and width of each readable image.
    sizes: list[tuple[int, int]] = field(default_factory=list)
    #: By split and class: the images that show it, and its instances or pixels.
    images: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    amounts: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    #: For masks: the label of each raw value.
    table: dict[int, int] = field(default_factory=dict)

    @property
    def classes(self) -> list[str]:
        return self.annotations.classes or []

    @property
    def median_size(self) -> tuple[int, int]:
        """The short side and the long side."""
        short, long = np.median(np.sort(self.sizes, axis=1), axis=0)
        return round(short), round(long)


def compute_statistics(
    annotations: Annotations,
    mask_values: Sequence[int] | None = None,
    ignore_label: int | None = None,
    progress: Progress = no_progress,
) -> DatasetStatistics:
    """Adds its findings to the annotations, and for masks settles its classes and their values."""
    result, contents = DatasetStatistics(annotations), []
    by_colour = in_colour(mask_values or annotations.values)
    opened = progress(_opened(annotations.items, by_colour), 'Checking', len(annotations.items))
    for item, (size, content) in zip(annotations.items, opened, strict=True):
        if isinstance(content, InputError):
            annotations.findings[UNREADABLE].append(str(content).partition('. ')[0])
        else:
            result.sizes.append(size)
            contents.append((item, content))
    if contents and annotations.items[0].mask:
        pixels: Counter = Counter()
        for _, content in contents:
            pixels.update({unpack_mask_value(raw): count for raw, count in content.items()})
        result.table = _settle_values(annotations, pixels, mask_values, ignore_label)
    for item, content in contents:
        if item.mask:
            content = _by_class(item, content, result)
        annotations.findings[IGNORED] += [
            item.image.name for each in item.instances if each.ignored
        ]
        for name, amount in content.items():
            result.images[item.split, name] += 1
            result.amounts[item.split, name] += amount
    spellings: dict[str, str] = {}
    for name in result.classes:
        if (other := spellings.setdefault(name.casefold().removesuffix('s'), name)) != name:
            annotations.findings[ALIKE].append(f'{other!r} and {name!r}')
    return result


def _opened(items: list[Sample], by_colour: bool) -> Iterator[tuple[Any, Any]]:
    with ThreadPoolExecutor() as pool:
        for start in range(0, len(items), CHUNK):
            yield from pool.map(_open, items[start : start + CHUNK], repeat(by_colour))


def _open(item: Sample, by_colour: bool) -> tuple[Any, Any]:
    """An image's size with the amount of each class or mask value, or else the error."""
    try:
        if not item.mask:
            names = Counter(each.name for each in item.instances if not each.ignored)
            return read_image(item.image, item.size).shape[:2], names
        raw = raw_mask(item.mask, by_colour)
        values, pixels = (each.tolist() for each in np.unique(raw, return_counts=True))
        size = read_image(item.image, (raw.shape[0], raw.shape[1])).shape[:2]
        return size, dict(zip(values, pixels, strict=True))
    except InputError as error:
        return None, InputError(str(error))  # without the traceback, which holds the image


def _settle_values(
    annotations: Annotations, pixels: Counter, given: Sequence[int] | None, ignore_label: int | None
) -> dict[int, int]:
    values = list(given or annotations.values or ())
    _check_code(annotations, values, bool(given), ignore_label)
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
    if len(values) != len(annotations.classes) or not 2 <= len(values) <= MAX_MASK_CLASSES:
        raise InputError(
            f'There are {len(annotations.classes)} classes for {len(values)} mask values. Give as '
            f'many --classes as --mask-values, from 2 to {MAX_MASK_CLASSES}, with the background.'
        )
    annotations.values = values
    return label_table(values, ignore_label)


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
