"""Which of a dataset's faults stop the work, and which only cost an image."""

from ...errors import InputError, abbreviate
from ..formats.annotations import (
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
    faulty = {text for text, split in annotations.faulty.items() if split in (None, 'train')}
    count = len(annotations.items)
    if len(faulty) <= min(skip_limit(count), MAX_FRACTION * count):
        _skip(annotations, faulty)


def skip_all_faulty(annotations: Annotations) -> None:
    _skip(annotations, set(annotations.faulty))


def _skip(annotations: Annotations, faulty: set[str]) -> None:
    findings = annotations.findings
    for kind in (MISSING, UNREADABLE):
        findings[SKIPPED] += [each for each in findings[kind] if each in faulty]
        findings[kind] = [each for each in findings[kind] if each not in faulty]


def faults(annotations: Annotations) -> dict[str, list[str]]:
    return {
        kind: names for kind, names in annotations.findings.items() if names and kind not in HANDLED
    }


def check(annotations: Annotations, testing: bool = False) -> None:
    """Raise if the data cannot be used as it is."""
    if testing:
        annotations.findings[UNKNOWN] += annotations.findings.pop(UNKNOWN_IN_TEST, [])
    for kind, names in faults(annotations).items():
        if kind == UNREADABLE:  # each has a remedy of its own
            raise InputError(f'{len(names):,} {kind}. {names[0]}. {OR_SKIP}')
        remedy = (
            f'Restore them. {OR_SKIP}' if kind == MISSING else 'Put that right, then run again.'
        )
        raise InputError(f'{len(names):,} {kind}: {abbreviate(names)}. {remedy}')
