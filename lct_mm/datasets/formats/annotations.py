"""What a dataset holds, whatever its format."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..listing import PASSED_OVER

#: Findings that are dealt with, as their text says. Every other kind must be put right.
CLIPPED = 'boxes reach outside their image, and are clipped'
EMPTY = 'boxes have no size inside their image, and are left out'
ROTATED = 'boxes are rotated, and each becomes the upright box around it'
NO_AREA = 'shapes are points or lines, and are left out'
NO_OUTLINE = 'objects have only a box, whose pixels are neither learned nor scored'
LEAKED = 'images are in two splits, and are left out of training'
UNLABELLED = 'images have no labels or are in no list, and are left out'
BACKGROUNDS = 'images have no label file, and count as showing no object'
ORPHANS = 'label files or lists name no image that is here, and are left out'
UNSETTLED = 'images belong to no split for certain, and are left out of training'
UNKNOWN_IN_TEST = 'class names of the test split are unknown, so that it cannot be scored'
ALIKE = 'pairs of class names are alike, and are taken as two classes'
IGNORED = 'objects are marked as crowds or as difficult, and are neither learned nor scored'
SKIPPED = 'images or their labels are missing or cannot be used, and are left out'
BLURRED = 'masks are black and white with grey edges, which go to the nearer of the two'
FAULTY_IN_TEST = 'images of the test split are missing or unusable, so that it cannot be scored'
SCALED = 'masks have the shape of their image at another size, and are scaled to it'
HANDLED = (
    *(CLIPPED, EMPTY, ROTATED, NO_AREA, NO_OUTLINE, LEAKED, UNLABELLED, SKIPPED),
    *(BACKGROUNDS, ORPHANS, PASSED_OVER, UNSETTLED, UNKNOWN_IN_TEST, ALIKE, IGNORED),
    *(BLURRED, SCALED, FAULTY_IN_TEST),
)

MISSING = 'images are missing'
UNREADABLE = 'images or masks cannot be used'
UNKNOWN = 'class names are unknown'
OUT_OF_RANGE = 'masks hold values out of range'

#: The name of a region that belongs to no class.
VOID = '__ignore__'


@dataclass(slots=True)
class Instance:
    name: str
    #: Left, top, right, bottom. A whole image's class has none.
    box: list[float] | None = None
    #: A crowd, or marked as difficult.
    ignored: bool = False
    #: COCO's polygons or run lengths.
    outline: Any = None


@dataclass(slots=True)
class Sample:
    image: Path
    #: The label file, if there is one.
    source: Path | None = None
    #: The split that the label file gives, by its name or in a field.
    stated: str | None = None
    #: Height and width, where the labels state them. Later it is the frame that they lie in.
    size: tuple[int, int] | None = None
    instances: list[Instance] = field(default_factory=list)
    mask: Path | None = None
    #: 'train', 'val' or 'test', once that has been decided.
    split: str | None = None


@dataclass
class Annotations:
    items: list[Sample] = field(default_factory=list)
    #: The class names, if the files list them.
    classes: list[str] | None = None
    #: The files' own list, where the user has given another.
    replaced_classes: list[str] = field(default_factory=list)
    #: Whether the files only number the classes.
    numbered: bool = False
    #: Whether coordinates are fractions of the image's sides.
    relative: bool = False
    #: For masks: each class's pixel value, or its (red, green, blue), if the files list them.
    values: list | None = None
    #: For masks: the values that the format itself ignores.
    void_values: tuple[int, ...] = ()
    #: For masks of black and white: the least brightness that counts as white.
    threshold: int | None = None
    #: Where other folders are classes: the split of each folder that is one.
    split_folders: dict[tuple[str, ...], str] | None = None
    findings: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    #: The split, as far as it is known, of each image that is found missing or unreadable.
    faulty: dict[str, str | None] = field(default_factory=dict)
    #: What only the user can settle, each with its flag.
    questions: list[str] = field(default_factory=list)
    #: What to say if no format finds any labels.
    hints: list[str] = field(default_factory=list)

    def of(self, split: str) -> list[Sample]:
        return [item for item in self.items if item.split == split]

    def add_faulty(self, kind: str, text: str, split: str | None) -> None:
        self.findings[kind].append(text)
        if self.faulty.get(text) in (None, 'train') or split not in (None, 'train', 'test'):
            self.faulty[text] = split

    def add_unlabelled(self, images: Iterable[Path]) -> None:
        """Name those of the images that have no item, if this format is there at all."""
        if labelled := {item.image for item in self.items}:
            self.findings[UNLABELLED] += [each.name for each in images if each not in labelled]

    def drop_copied_labels(self, split_of: Callable[[Path], str | None]) -> None:
        """People copy an image's label file into a split's folder, and keep the original."""
        kept: dict[Path, list[Sample]] = defaultdict(list)
        for item in self.items:
            for at, other in enumerate(kept[item.image]):
                splits = [split_of(each.source or each.image) for each in (other, item)]
                same = (other.size, other.instances) == (item.size, item.instances)
                if same and (None in splits or splits[0] == splits[1]):
                    kept[item.image][at] = other if splits[0] or not splits[1] else item
                    break
            else:
                kept[item.image].append(item)
        self.items = [item for items in kept.values() for item in items]

    def check_labelled_once(self) -> None:
        """Files of two splits may both list an image. That is for the splits to settle."""
        earlier: dict[Path, list[Sample]] = defaultdict(list)
        for item in self.items:
            for other in earlier[item.image]:
                if other.stated == item.stated or None in (other.stated, item.stated):
                    raise InputError(
                        f'{item.source} lists two images that can only be {item.image}. Add the '
                        'missing one.'
                        if other.source == item.source
                        else f'{other.source} and {item.source} both label {item.image.name}. '
                        "Choose with --labels, such as --labels 'annotations/instances_*', or "
                        'leave one out with --skip.'
                    )
            earlier[item.image].append(item)


def numbered_class(index: int) -> str:
    return f'class {index}'


def stated_size(height: Any, width: Any, source: Path) -> tuple[int, int] | None:
    """Tools write nothing, 0 or -1 for a size that they do not know."""
    rows, columns = (round(number(side or 0, source)) for side in (height, width))
    return (rows, columns) if rows > 0 and columns > 0 else None


def class_name(text: object) -> str:
    """macOS and Linux spell an accent differently."""
    return unicodedata.normalize('NFC', str(text).strip())


def stated_name(text: object, source: Path) -> str:
    if text is None or not (name := class_name(text)):
        raise InputError(f'{source} has a class or an object without a name. Give it one.')
    return name


def number(value: Any, source: Path) -> float:
    try:
        if math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError):
        pass
    raise InputError(f'{source} has {value!r} where a number such as 12.5 belongs. Correct it.')
