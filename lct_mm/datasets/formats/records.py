"""The records that every label reader yields, and parsers for single values of a label file."""

import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...common.errors import InputError
from .findings import Finding

#: The name of a region that belongs to no class.
VOID = '__ignore__'


class Instance(NamedTuple):
    """One labelled object, or the class of a whole image."""

    #: The class name.
    name: str
    #: Left, top, right and bottom. It is empty for the class of a whole image.
    box: Sequence[float] = ()
    #: The object's shape as COCO polygons or a COCO run-length encoding, if it has one.
    outline: Any = None
    #: Whether the object is a crowd or is marked as difficult, and so is not learned or scored.
    ignored: bool = False


class Sample(NamedTuple):
    """One image with its labels."""

    image: Path
    #: The label file, or the folder that holds the class folders. A background image has none.
    source: Path | None = None
    instances: tuple[Instance, ...] = ()
    #: Height and width. After the checks, this is the size to which the labels refer.
    size: tuple[int, int] | None = None
    mask: Path | None = None
    #: The split that a field of the label file gives. In a manifest, it is the final split.
    split: str | None = None
    #: The digest of the image file. The checks fill it in.
    digest: str = ''
    #: The number of pixels with each raw value in the mask. The checks fill it in.
    pixels: Mapping[int, int] = {}


class ClassList(NamedTuple):
    """The classes that a file lists, in order."""

    names: Sequence[str]
    #: The file that lists the classes.
    source: Path | None = None
    #: Each class's number in the labels, or its (red, green, blue) in the masks.
    values: Sequence | None = None
    #: The mask values that are ignored.
    void: Sequence[int] = ()
    #: Whether the names are placeholders for class numbers, which `--classes` can replace.
    is_numbered: bool = False


#: What a label reader yields, in any order.
LabelRecords = Iterator[Sample | ClassList | Finding]


def numbered_class(index: int) -> str:
    """Return the placeholder name of a class that has only a number."""
    return f'class {index}'


def normalize_class_name(text: object) -> str:
    """Return a name stripped and in Unicode NFC. macOS and Linux store accents differently."""
    return unicodedata.normalize('NFC', str(text).strip())


def parse_class_name(text: object, source: Path) -> str:
    """Return a normalised class name from the file ``source``. An empty name is an error."""
    if text is None or not (name := normalize_class_name(text)):
        raise InputError(f'{source} has a class or an object without a name. Give it one.')
    return name


def parse_size(height: Any, width: Any, source: Path) -> tuple[int, int] | None:
    """Return the (height, width) that the file ``source`` states, or None if it is unknown.

    Tools write nothing, 0 or -1 for a size that they do not know.
    """
    rows, columns = (round(parse_number(side or 0, source)) for side in (height, width))
    return (rows, columns) if rows > 0 and columns > 0 else None


def parse_number(value: Any, source: Path) -> float:
    """Return a value as a finite float, or raise an ``InputError`` that names ``source``."""
    try:
        if math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError):
        pass
    raise InputError(f'{source} has {value!r} where a number such as 12.5 belongs. Correct it.')
