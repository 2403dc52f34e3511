"""Reads a dataset in any of the formats, and settles its classes and splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from ...errors import InputError, a_few
from . import coco_json, folders, mask_folders, splits, voc_xml
from .listing import HANDLED, UNKNOWN, Listing, class_name
from .tree import Tree


@dataclass(frozen=True)
class Format:
    description: str
    read: Callable[[Tree], Listing]
    #: The folder of VOC's ImageSets whose lists apply. None if no list does.
    lists: str | None = None


FORMATS = {
    'coco': Format('COCO JSON', coco_json.read, 'Main'),
    'voc': Format('VOC XML', voc_xml.read, 'Main'),
    'masks': Format('images with PNG masks', mask_folders.read, 'Segmentation'),
    'folders': Format('one folder of images for each class', folders.read),
}


def read_dataset(
    root: Path,
    formats: Sequence[str],
    labels: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
) -> tuple[str, Listing]:
    """The one of ``formats`` that ``root`` is in, and what it holds."""
    tree = Tree(root, labels)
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
    ((name, listing),) = found.items()
    _settle_classes(listing, classes)
    splits.settle(listing, tree, FORMATS[name].lists)
    return name, listing


def faults(listing: Listing) -> dict[str, list[str]]:
    return {
        kind: names for kind, names in listing.findings.items() if names and kind not in HANDLED
    }


def check(listing: Listing) -> None:
    """Raise if the data cannot be trained on as it is."""
    for kind, names in faults(listing).items():
        raise InputError(f'{len(names):,} {kind}: {a_few(names)}. Put that right, then run again.')
    if not listing.of('train') or not listing.of('val'):
        raise InputError('There are too few distinct images to train and to validate. Add more.')


def _settle_classes(listing: Listing, given: Sequence[str] | None) -> None:
    def names(*splits: str | None) -> list[str]:
        items = (item for item in listing.items if item.split in splits)
        return sorted({instance.name for item in items for instance in item.instances})

    if given:
        listing.replaced_classes = listing.classes or []
    listing.classes = [
        class_name(each) for each in given or listing.classes or names('train', None)
    ]
    if len(set(listing.classes)) < len(listing.classes):
        raise InputError(f'The classes ({a_few(listing.classes, 10)}) repeat a name. Correct them.')
    for name in sorted(set(names('train', 'val', None)) - set(listing.classes)):
        close = get_close_matches(name, listing.classes, n=1)
        listed = f'the classes have {close[0]!r}' if close else 'it is not among the classes'
        listing.findings[UNKNOWN].append(f'the labels have {name!r}, and {listed}')
