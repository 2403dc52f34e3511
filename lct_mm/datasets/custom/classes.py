"""Settles a dataset's classes, and finds the labels that do not fit them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from ...common.errors import InputError, abbreviate
from ..formats.file_tree import FileTree
from ..formats.findings import Finding, Kind
from ..formats.mask_values import MaskCode, unpack
from ..formats.records import VOID, Sample, numbered_class
from .detect import Labels

BACKGROUND = 'background'


def name_numbered_classes(labels: Labels, classes: Sequence[str], paints: bool) -> Labels:
    """Give the classes that the files only number the names that the user has given."""
    objects = classes[1:] if paints and _is_background(classes[0]) else classes
    names = {numbered_class(label): name for label, name in enumerate(objects)}
    samples = [
        sample._replace(
            instances=tuple(i._replace(name=names.get(i.name, i.name)) for i in sample.instances)
        )
        for sample in labels.samples
    ]
    return labels._replace(samples=samples)


def choose_classes(labels: Labels, samples: Sequence[Sample], learned: Sequence[str]) -> list[str]:
    """Return the classes that the files list, or else the names in the ``learned`` splits.

    A name that only the user's validation or test split has is probably misspelt.
    """
    training = [sample for sample in samples if sample.split in learned]
    held_out = {sample.source for sample in samples} - {sample.source for sample in training}
    lists = [listed for listed in labels.class_lists if listed.source not in held_out - {None}]
    for names in (listed.names for listed in lists if listed.values):
        if len(set(names)) < len(names):
            raise InputError(f'The classes ({abbreviate(names, 10)}) repeat a name. Correct them.')
    used = {instance.name for sample in training for instance in sample.instances} - {VOID}
    return list(dict.fromkeys(name for listed in lists for name in listed.names)) or sorted(used)


def with_background(classes: Sequence[str]) -> list[str]:
    first = next(filter(_is_background, classes), BACKGROUND)
    return [first, *(name for name in classes if name != first)]


def class_findings(
    samples: Sequence[Sample], classes: Sequence[str], code: MaskCode, paints: bool, files: FileTree
) -> Iterator[Finding]:
    known, reported = {*classes, VOID}, set()
    for sample in samples:
        name = files.name(sample.image)
        for instance in sample.instances:
            if instance.name not in known and (instance.name, sample.split) not in reported:
                reported.add((instance.name, sample.split))
                detail = repr(instance.name)
                if close := get_close_matches(instance.name, classes, n=1):
                    detail += f' (the classes have {close[0]!r})'
                yield Finding(Kind.UNKNOWN_CLASS, name, detail, split=sample.split)
            if instance.ignored:
                yield Finding(Kind.IGNORED, name, instance.name)
            if paints and not instance.outline:
                yield Finding(Kind.NO_OUTLINE, name, instance.name)
        if sample.mask and (odd := [unpack(raw) for raw in sample.pixels if raw not in code.table]):
            yield Finding(
                Kind.OUT_OF_RANGE, files.name(sample.mask), abbreviate(odd), split=sample.split
            )
    spellings: dict[str, str] = {}
    for name in classes:
        if (other := spellings.setdefault(_spelling(name), name)) != name:
            yield Finding(Kind.ALIKE, '', f'{other!r} and {name!r}')


def _is_background(name: str) -> bool:
    return name.strip('_').lower() == BACKGROUND


def _spelling(name: str) -> str:
    """Return the same text for names that differ in case, spacing, width, a point or a plural."""
    plain = re.sub(r'[\s_\0]|\.0*$', '', unicodedata.normalize('NFKC', name).casefold())
    return plain.removesuffix('s')
