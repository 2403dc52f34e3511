"""Reads a dataset in any of the formats, and settles its classes and splits."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from ...errors import InputError, abbreviate
from ..formats import FORMATS
from ..formats.annotations import HANDLED, UNKNOWN, Annotations, class_name
from ..formats.file_tree import FileTree
from . import splits


def read_dataset(
    root: Path,
    formats: Sequence[str],
    labels: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
) -> tuple[str, Annotations]:
    """The one of ``formats`` that ``root`` is in, and what it holds."""
    tree = FileTree(root, labels)
    listings = {name: FORMATS[name].read(tree) for name in formats}
    found = {name: each for name, each in listings.items() if each.items or faults(each)}
    if len(found) > 1:
        kinds = ' and '.join(FORMATS[name].description for name in found)
        raise InputError(
            f'{root} holds {kinds}. Choose with --format {" or --format ".join(found)}.'
        )
    if not found:
        wanted = ' or '.join(FORMATS[name].description for name in formats)
        raise InputError(
            f'{root} has {len(tree.images):,} images and no labels for this task, which takes '
            f'{wanted}. Check --data and the config, or name the label files with --labels.'
        )
    ((name, annotations),) = found.items()
    _settle_classes(annotations, classes)
    splits.settle(annotations, tree, FORMATS[name].lists)
    return name, annotations


def faults(annotations: Annotations) -> dict[str, list[str]]:
    return {
        kind: names for kind, names in annotations.findings.items() if names and kind not in HANDLED
    }


def check(annotations: Annotations) -> None:
    """Raise if the data cannot be trained on as it is."""
    for kind, names in faults(annotations).items():
        raise InputError(
            f'{len(names):,} {kind}: {abbreviate(names)}. Put that right, then run again.'
        )
    if not annotations.of('train') or not annotations.of('val'):
        raise InputError('There are too few distinct images to train and to validate. Add more.')


def _settle_classes(annotations: Annotations, given: Sequence[str] | None) -> None:
    def names(*splits: str | None) -> list[str]:
        items = (item for item in annotations.items if item.split in splits)
        return sorted({instance.name for item in items for instance in item.instances})

    if given:
        annotations.replaced_classes = annotations.classes or []
    annotations.classes = [
        class_name(each) for each in given or annotations.classes or names('train', None)
    ]
    if len(set(annotations.classes)) < len(annotations.classes):
        raise InputError(
            f'The classes ({abbreviate(annotations.classes, 10)}) repeat a name. Correct them.'
        )
    for name in sorted(set(names('train', 'val', None)) - set(annotations.classes)):
        close = get_close_matches(name, annotations.classes, n=1)
        listed = f'the classes have {close[0]!r}' if close else 'it is not among the classes'
        annotations.findings[UNKNOWN].append(f'the labels have {name!r}, and {listed}')
