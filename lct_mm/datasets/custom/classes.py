"""Chooses a dataset's classes, and finds the labels that do not fit them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from ...common.errors import InputError, abbreviate
from ..formats.file_tree import FileTree
from ..formats.findings import Finding, FindingKind
from ..formats.mask_values import MaskCode, unpack_raw_value
from ..formats.records import VOID, Sample, numbered_class
from .detect import Labels

BACKGROUND = 'background'


def name_numbered_classes(labels: Labels, classes: Sequence[str], paints: bool) -> Labels:
    """Return the labels with placeholders such as `class 0` replaced by the user's class names.

    If polygons are painted as masks (``paints``), a leading background class has no number in the
    label files, and is skipped.
    """
    object_classes = classes[1:] if paints and _is_background(classes[0]) else classes
    names = {numbered_class(label): name for label, name in enumerate(object_classes)}
    samples = [
        sample._replace(
            instances=tuple(
                instance._replace(name=names.get(instance.name, instance.name))
                for instance in sample.instances
            )
        )
        for sample in labels.samples
    ]
    return labels._replace(samples=samples)


def choose_classes(
    labels: Labels, samples: Sequence[Sample], training_splits: Sequence[str]
) -> list[str]:
    """Return the classes of the class lists, or else the names used in ``training_splits``.

    Lists and names that occur only in the other splits are disregarded, because a name that only a
    validation or test split has is probably misspelt.
    """
    training = [sample for sample in samples if sample.split in training_splits]
    held_out = {sample.source for sample in samples} - {sample.source for sample in training}
    held_out.discard(None)
    lists = [listed for listed in labels.class_lists if listed.source not in held_out]
    for listed in lists:
        if listed.values:
            check_unique(listed.names)
    used = {instance.name for sample in training for instance in sample.instances} - {VOID}
    return list(dict.fromkeys(name for listed in lists for name in listed.names)) or sorted(used)


def check_unique(classes: Sequence[str]) -> None:
    """Raise an ``InputError`` if a class name occurs twice."""
    if len(set(classes)) < len(classes):
        raise InputError(f'The classes ({abbreviate(classes, 10)}) repeat a name. Correct them.')


def with_background(classes: Sequence[str]) -> list[str]:
    """Return the classes with the background first. It is added if the classes lack it."""
    first = next(filter(_is_background, classes), BACKGROUND)
    return [first, *(name for name in classes if name != first)]


def class_findings(
    samples: Sequence[Sample], classes: Sequence[str], code: MaskCode, paints: bool, files: FileTree
) -> Iterator[Finding]:
    """Yield the findings about labels and class names.

    These are unknown classes (once for each split), ignored objects, objects without an outline
    where polygons are painted, mask values out of range, and pairs of nearly equal class names.
    """
    known = {*classes, VOID}
    reported = set()
    for sample in samples:
        name = files.name(sample.image)
        for instance in sample.instances:
            if instance.name not in known and (instance.name, sample.split) not in reported:
                reported.add((instance.name, sample.split))
                detail = repr(instance.name)
                if close := get_close_matches(instance.name, classes, n=1):
                    detail += f' (the classes have {close[0]!r})'
                yield Finding(FindingKind.UNKNOWN_CLASS, name, detail, split=sample.split)
            if instance.ignored:
                yield Finding(FindingKind.IGNORED, name, instance.name)
            if paints and not instance.outline:
                yield Finding(FindingKind.NO_OUTLINE, name, instance.name)
        unknown = [unpack_raw_value(raw) for raw in sample.pixels if raw not in code.table]
        if sample.mask and unknown:
            yield Finding(
                FindingKind.OUT_OF_RANGE,
                files.name(sample.mask),
                abbreviate(unknown),
                split=sample.split,
            )
    spellings: dict[str, str] = {}
    for name in classes:
        if (earlier := spellings.setdefault(_comparable_spelling(name), name)) != name:
            yield Finding(FindingKind.ALIKE, '', f'{earlier!r} and {name!r}')


def _is_background(name: str) -> bool:
    return name.strip('_').lower() == BACKGROUND


def _comparable_spelling(name: str) -> str:
    """Return a name without case, spacing, character width, a final `.0` or a plural `s`."""
    plain = re.sub(r'[\s_\0]|\.0*$', '', unicodedata.normalize('NFKC', name).casefold())
    return plain.removesuffix('s')
