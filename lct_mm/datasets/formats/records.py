"""What a label reader yields, whatever the format, and the checks of single values."""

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
    name: str
    #: Left, top, right and bottom. The class of a whole image has none.
    box: Sequence[float] = ()
    #: COCO's polygons or run lengths.
    outline: Any = None
    #: A crowd, or marked as difficult.
    ignored: bool = False


class Sample(NamedTuple):
    image: Path
    #: The label file, or the folder that holds the class folders. A background image has none.
    source: Path | None = None
    instances: tuple[Instance, ...] = ()
    #: Height and width. After the checks it is the frame that the labels lie in.
    size: tuple[int, int] | None = None
    mask: Path | None = None
    #: The split that a field of the label file gives. In a manifest, the split that it is in.
    split: str | None = None
    #: After the checks: the digest of the image, and how often each raw value is in the mask.
    digest: str = ''
    pixels: Mapping[int, int] = {}


class ClassList(NamedTuple):
    """The classes that a file lists, in order."""

    names: Sequence[str]
    source: Path | None = None
    #: For masks: each class's number or (red, green, blue), and the numbers that are ignored.
    values: Sequence | None = None
    void: Sequence[int] = ()
    #: True where the files only number the classes, so that `--classes` can name them.
    is_numbered: bool = False


Reading = Iterator[Sample | ClassList | Finding]


def numbered_class(index: int) -> str:
    return f'class {index}'


def class_name(text: object) -> str:
    """Return a name in one spelling. macOS and Linux store an accent differently."""
    return unicodedata.normalize('NFC', str(text).strip())


def stated_name(text: object, source: Path) -> str:
    if text is None or not (name := class_name(text)):
        raise InputError(f'{source} has a class or an object without a name. Give it one.')
    return name


def stated_size(height: Any, width: Any, source: Path) -> tuple[int, int] | None:
    """Return None for nothing, 0 or -1, which tools write for a size that they do not know."""
    rows, columns = (round(number(side or 0, source)) for side in (height, width))
    return (rows, columns) if rows > 0 and columns > 0 else None


def number(value: Any, source: Path) -> float:
    try:
        if math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError):
        pass
    raise InputError(f'{source} has {value!r} where a number such as 12.5 belongs. Correct it.')
