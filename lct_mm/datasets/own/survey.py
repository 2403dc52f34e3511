"""Opens every file of a dataset, and counts what is in it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np

from ...errors import InputError, a_few
from ..images import read_image
from ..voc import IGNORE
from .listing import ALIKE, IGNORED, OUT_OF_RANGE, UNREADABLE, Item, Listing
from .mask_folders import in_colour, label_table, raw_mask, shown

CHUNK = 256
MAX_MASK_CLASSES = 255
#: Where 255 is so many times as common as all objects, it is probably the object.
STRAY = 10


@dataclass
class Survey:
    listing: Listing
    #: The height and width of each readable image.
    sizes: list[tuple[int, int]] = field(default_factory=list)
    #: By split and class: the images that show it, and its instances or pixels.
    images: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    amounts: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    #: For masks: the label of each raw value.
    table: dict[int, int] = field(default_factory=dict)

    @property
    def classes(self) -> list[str]:
        return self.listing.classes or []

    @property
    def median_size(self) -> tuple[int, int]:
        """The short side and the long side."""
        short, long = np.median(np.sort(self.sizes, axis=1), axis=0)
        return round(short), round(long)


def survey(
    listing: Listing,
    mask_values: Sequence[int] | None = None,
    ignore_label: int | None = None,
    progress: Callable[..., Iterable] = lambda items, **_: items,
) -> Survey:
    """Adds its findings to the listing, and for masks settles its classes and their values."""
    result, contents = Survey(listing), []
    by_colour = in_colour(mask_values or listing.values)
    opened = progress(_opened(listing.items, by_colour), total=len(listing.items))
    for item, (size, content) in zip(listing.items, opened, strict=True):
        if isinstance(content, InputError):
            listing.findings[UNREADABLE].append(str(content).partition('. ')[0])
        else:
            result.sizes.append(size)
            contents.append((item, content))
    if contents and listing.items[0].mask:
        pixels: Counter = Counter()
        for _, content in contents:
            pixels.update({shown(raw): count for raw, count in content.items()})
        result.table = _settle_values(listing, pixels, mask_values, ignore_label)
    for item, content in contents:
        if item.mask:
            content = _by_class(item, content, result)
        listing.findings[IGNORED] += [item.image.name for each in item.instances if each.ignored]
        for name, amount in content.items():
            result.images[item.split, name] += 1
            result.amounts[item.split, name] += amount
    spellings: dict[str, str] = {}
    for name in result.classes:
        if (other := spellings.setdefault(name.casefold().removesuffix('s'), name)) != name:
            listing.findings[ALIKE].append(f'{other!r} and {name!r}')
    return result


def _opened(items: list[Item], by_colour: bool) -> Iterator[tuple[Any, Any]]:
    with ThreadPoolExecutor() as pool:
        for start in range(0, len(items), CHUNK):
            yield from pool.map(_open, items[start : start + CHUNK], repeat(by_colour))


def _open(item: Item, by_colour: bool) -> tuple[Any, Any]:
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
    listing: Listing, pixels: Counter, given: Sequence[int] | None, ignore_label: int | None
) -> dict[int, int]:
    values = list(given or listing.values or ())
    _check_code(listing, values, bool(given), ignore_label)
    if not values:
        seen = set(pixels)
        if colours := [each for each in seen if not isinstance(each, int)]:
            raise InputError(
                f'The masks hold colours, such as {a_few(colours)}. Save one number a pixel, or '
                'add a labelmap.txt with a line such as `road:128,64,128::` for each class.'
            )
        numbers = sorted(n for n in seen - {IGNORE, ignore_label} if isinstance(n, int))
        binary = pixels[IGNORE] > STRAY * sum(pixels[n] for n in numbers if n)
        binary &= ignore_label != IGNORE
        if binary or (numbers and numbers[-1] > 10 + 3 * len(numbers) and not listing.classes):
            listed = ' '.join(map(str, [*numbers, *[IGNORE] * (IGNORE in seen)][:12]))
            raise InputError(
                f'The masks hold {listed}, which may be shades and not class numbers. Give each '
                "class's value with --mask-values, and a value to pass over with --ignore-label."
            )
        top = len(listing.classes) if listing.classes else max(numbers, default=0)
        values = [each for each in range(top + 1) if each != ignore_label]
        values = values[: len(listing.classes)] if listing.classes else values
    listing.classes = listing.classes or [f'class {value}' for value in values]
    if ignore_label in values:  # the files list it as a class
        if len(values) == len(listing.classes):
            del listing.classes[values.index(ignore_label)]
        values.remove(ignore_label)
    if len(values) != len(listing.classes) or not 2 <= len(values) <= MAX_MASK_CLASSES:
        raise InputError(
            f'There are {len(listing.classes)} classes for {len(values)} mask values. Give as many '
            f'--classes as --mask-values, from 2 to {MAX_MASK_CLASSES}, with the background.'
        )
    listing.values = values
    return label_table(values, ignore_label)


def _check_code(listing: Listing, values: list, given: bool, ignore_label: int | None) -> None:
    if repeated := [each for each, count in Counter(values).items() if count > 1]:
        raise InputError(f'Two classes have the mask value {a_few(repeated)}. Give each its own.')
    if in_colour(values) and ignore_label not in (None, IGNORE):
        raise InputError(
            'The class list gives colours, and --ignore-label is a number. Leave it out, or save '
            'the masks as numbers and give --mask-values.'
        )
    ours, theirs = listing.classes or [], listing.replaced_classes
    if not given and [n for n in ours if n in theirs] != [n for n in theirs if n in ours]:
        raise InputError(
            f"The dataset's class list has the order {a_few(theirs, 10)}. Keep it in --classes, "
            'or give --mask-values too.'
        )


def _by_class(item: Item, pixels: dict[int, int], result: Survey) -> Counter[str]:
    if strangers := [shown(raw) for raw in pixels if raw not in result.table]:
        result.listing.findings[OUT_OF_RANGE].append(
            f'{item.mask} has {a_few(strangers)} (see --ignore-label and --classes)'
        )
    amounts: Counter[str] = Counter()
    for raw, count in pixels.items():
        if (label := result.table.get(raw, IGNORE)) != IGNORE:
            amounts[result.classes[label]] += count
    return amounts
