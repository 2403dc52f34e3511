"""Which of a dataset's faults stop the work, and which only cost an image."""

from collections.abc import Iterable

from ...errors import InputError, abbreviate
from ..formats.annotations import (
    FAULTY_IN_TEST,
    HANDLED,
    MISSING,
    SKIPPED,
    UNKNOWN,
    UNKNOWN_IN_TEST,
    UNREADABLE,
    Annotations,
)
from ..images import skip_limit

#: Unasked, no more than this fraction of a small dataset is left out.
MAX_FRACTION = 0.1
OR_SKIP = 'To leave such images out, give `lct-mm new` --skip-faulty.'


def skip_few_faulty(annotations: Annotations) -> None:
    """Leave out a few faulty training images. A score must leave out none."""
    faulty, count = _faulty(annotations, None, 'train'), len(annotations.items)
    if len(faulty) <= min(skip_limit(count), MAX_FRACTION * count):
        _move(annotations, faulty, SKIPPED)


def skip_all_faulty(annotations: Annotations) -> None:
    _move(annotations, annotations.faulty, SKIPPED)


def defer_faulty_test_images(annotations: Annotations) -> None:
    """They stop only the scoring of their split, unless that also validates."""
    tested = {item.image for item in annotations.of('test')}
    if tested and tested.isdisjoint(item.image for item in annotations.of('val')):
        _move(annotations, _faulty(annotations, 'test'), FAULTY_IN_TEST)


def _faulty(annotations: Annotations, *splits: str | None) -> list[str]:
    texts = annotations.findings[MISSING] + annotations.findings[UNREADABLE]
    return [each for each in texts if annotations.faulty[each] in splits]


def _move(annotations: Annotations, texts: Iterable[str], target: str) -> None:
    findings, moved = annotations.findings, set(texts)
    for kind in (MISSING, UNREADABLE):
        findings[target] += [each for each in findings[kind] if each in moved]
        findings[kind] = [each for each in findings[kind] if each not in moved]


def faults(annotations: Annotations) -> dict[str, list[str]]:
    return {
        kind: names for kind, names in annotations.findings.items() if names and kind not in HANDLED
    }


def check(annotations: Annotations, testing: bool = False) -> None:
    """Raise if the data cannot be used as it is."""
    if testing:
        annotations.findings[UNKNOWN] += annotations.findings.pop(UNKNOWN_IN_TEST, [])
        if names := annotations.findings[FAULTY_IN_TEST]:
            raise InputError(f'{len(names):,} {FAULTY_IN_TEST}: {abbreviate(names)}. {OR_SKIP}')
    for kind, names in faults(annotations).items():
        if kind == UNREADABLE:  # each has a remedy of its own
            raise InputError(f'{len(names):,} {kind}. {names[0]}. {OR_SKIP}')
        remedy = (
            f'Restore them. {OR_SKIP}' if kind == MISSING else 'Put that right, then run again.'
        )
        raise InputError(f'{len(names):,} {kind}: {abbreviate(names)}. {remedy}')
