"""What a dataset holds, whatever its format."""

import math
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...errors import InputError

#: Findings that are dealt with, as their text says. Every other kind must be put right.
CLIPPED = 'boxes reach outside their image, and are clipped'
EMPTY = 'boxes have no size inside their image, and are left out'
LEAKED = 'images are in two splits, and are left out of training'
UNLABELLED = 'images have no labels or are in no list, and are left out'
TEST = 'images are in a test split, and are left out'
ALIKE = 'pairs of class names are alike, and are taken as two classes'
IGNORED = 'objects are marked as crowds or as difficult, and are neither learned nor scored'
HANDLED = (CLIPPED, EMPTY, LEAKED, UNLABELLED, TEST, ALIKE, IGNORED)

MISSING = 'images are missing'
UNREADABLE = 'files are unreadable, or not of the size that their labels state'
UNKNOWN = 'class names are unknown'
OUT_OF_RANGE = 'masks hold values out of range'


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
    #: 'train', 'val', 'test', or None if the files do not say.
    split: str | None
    #: Height and width, where the labels are coordinates.
    size: tuple[int, int] | None = None
    instances: list[Instance] = field(default_factory=list)
    mask: Path | None = None


@dataclass
class Annotations:
    items: list[Sample] = field(default_factory=list)
    #: The class names, if the files list them.
    classes: list[str] | None = None
    #: The files' own list, where the user has given another.
    replaced_classes: list[str] = field(default_factory=list)
    #: For masks: each class's pixel value, or its (red, green, blue), if the files list them.
    values: list | None = None
    findings: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    split_is_ours: bool = False

    def of(self, split: str) -> list[Sample]:
        return [item for item in self.items if item.split == split]

    def add_box(self, item: Sample, instance: Instance, source: Path) -> None:
        """Keep what lies inside the image."""
        assert instance.box and item.size
        limits = item.size[::-1] * 2
        box = [min(max(edge, 0.0), limit) for edge, limit in zip(instance.box, limits, strict=True)]
        where = f'{instance.name} in {item.image.name} ({source.name})'
        if box[2] <= box[0] or box[3] <= box[1]:
            self.findings[EMPTY].append(where)
            return
        if any(abs(a - b) > 1 for a, b in zip(box, instance.box, strict=True)):  # beyond rounding
            self.findings[CLIPPED].append(where)
        instance.box = box
        item.instances.append(instance)


def class_name(text: object) -> str:
    """macOS and Linux spell an accent differently."""
    return unicodedata.normalize('NFC', str(text).strip())


def number(value: Any, source: Path) -> float:
    try:
        if math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError):
        pass
    raise InputError(f'{source} has {value!r} where a number such as 12.5 belongs. Correct it.')
