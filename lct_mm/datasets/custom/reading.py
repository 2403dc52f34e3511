"""Reads a dataset in any of the formats, and settles its classes and splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from ...errors import InputError, abbreviate
from ...progress import Progress, no_progress
from ...tasks import DETECTION, SEGMENTATION
from ..formats import FORMATS
from ..formats.annotations import (
    BLURRED,
    NO_OUTLINE,
    SCALED,
    UNKNOWN,
    UNKNOWN_IN_TEST,
    UNREADABLE,
    VOID,
    Annotations,
    Sample,
    class_name,
    numbered_class,
)
from ..formats.file_tree import FileTree
from ..formats.mask_values import in_colour
from ..image_reader import check_size
from ..listing import PASSED_OVER
from . import format_1, splits
from .blurred_masks import THRESHOLD, are_blurred
from .cache import Cache
from .coordinates import place_instances
from .copies import find_copies
from .faults import defer_faulty_test_images, faults, skip_all_faulty, skip_few_faulty
from .fingerprints import Fingerprint, MaskSummary, fingerprint_images, summarize_masks
from .split_file import SplitFile
from .stated_splits import HELD_OUT, reconcile
from .statements import Statements

BACKGROUND = 'background'
Result = TypeVar('Result')


@dataclass
class Listing:
    """What a dataset's label files say, before any image is opened."""

    tree: FileTree
    format: str
    annotations: Annotations
    #: Whether its polygons are to be painted as masks.
    paints: bool = False


@dataclass
class Contents:
    """A dataset whose files have been opened."""

    listing: Listing
    images: dict[Path, Fingerprint] = field(default_factory=dict)
    masks: dict[Path, MaskSummary] = field(default_factory=dict)
    split_is_ours: bool = False
    #: Where each split comes from.
    origins: dict[str, list[str]] = field(default_factory=dict)

    @property
    def annotations(self) -> Annotations:
        return self.listing.annotations


def list_dataset(tree: FileTree, formats: Sequence[str], as_masks: bool = False) -> Listing:
    """Read the labels in the one of ``formats`` that they have. ``as_masks`` is for a segmenter."""
    found: dict[str, Annotations] = {}
    hints = []
    for name in formats:
        # Masks go before polygons, as they say more.
        if any(each.items for each in found.values()) and (
            FORMATS[name].is_fallback or FORMATS[name].task is not FORMATS[next(iter(found))].task
        ):
            break
        annotations = FORMATS[name].read(tree)
        objects = (each for item in annotations.items for each in item.instances)
        if as_masks and FORMATS[name].task is DETECTION and not any(e.outline for e in objects):
            hints += [f'{tree.root} has only boxes. Export polygons or masks.'] * bool(
                annotations.items
            )
        elif annotations.items or faults(annotations):
            found[name] = annotations
        else:
            hints += annotations.questions + annotations.hints
    found = {name: each for name, each in found.items() if each.items} or found
    if not found:
        wanted = ', '.join(FORMATS[name].description for name in formats)
        raise InputError(
            hints[0]
            if hints and tree.images
            else f'{tree.root} has {len(tree.images):,} images and no labels for this task, which '
            f'takes {wanted}. Check --data and the config, or name the label files with --labels.'
        )
    # One format may repeat a part of another's labels.
    censuses = {name: _census(each) for name, each in found.items()}
    name = max(censuses, key=lambda each: len(censuses[each]))
    if not all(each <= censuses[name] for each in censuses.values()):
        kinds = ' and '.join(FORMATS[each].description for each in found)
        raise InputError(
            f'{tree.root} holds {kinds}, which differ. Choose with --format '
            f'{" or --format ".join(found)}.'
        )
    annotations = found[name]
    annotations.findings[PASSED_OVER] += map(tree.name, tree.passed_over)
    return Listing(tree, name, annotations, as_masks and FORMATS[name].task is DETECTION)


def open_dataset(
    listing: Listing,
    record: SplitFile | None,
    classes: Sequence[str] | None = None,
    mask_values: Sequence | None = None,
    progress: Progress = no_progress,
    from_format_1: bool = False,
    skip_faulty: bool = False,
) -> Contents:
    """Check the files, and decide the splits. Without a record, all images are for ``'test'``."""
    contents, cache, annotations = Contents(listing), Cache(listing.tree.root), listing.annotations
    for_masks = listing.paints or FORMATS[listing.format].task is SEGMENTATION
    statements = Statements(annotations, listing.tree, 'Segmentation' if for_masks else 'Main')
    stated = reconcile(statements) if record else None
    fifth = set()
    if record and from_format_1 and not record.entries:
        fifth = format_1.held_out_fifth(statements, listing.format)
    errors = _open_files(contents, in_colour(mask_values or annotations.values), cache, progress)
    for image, text in errors.items():
        held_out = (split for split in HELD_OUT if not stated or image in stated.splits[split])
        annotations.add_faulty(UNREADABLE, text, next(held_out, 'train'))
    if skip_faulty:
        skip_all_faulty(annotations)
    elif record and not from_format_1 and record.has_held_out(contents.images.values()):
        skip_few_faulty(annotations)
    if record and stated:
        if from_format_1:
            format_1.keep_fifth(fifth, stated, contents.images, record)
        contents.split_is_ours = not stated.splits['val']
        photos = find_copies(contents.images, cache, progress)
        shown = {item.image: _shown(item, contents) for item in annotations.items}
        contents.origins = splits.decide(
            annotations, stated, contents.images, photos, shown, record
        )
        defer_faulty_test_images(annotations)
    else:
        annotations.items = list({item.image: item for item in annotations.items}.values())
        for item in annotations.items:
            item.split = 'test'
    _settle_classes(listing, classes, contents.split_is_ours)
    return contents


def sharpen_masks(contents: Contents, progress: Progress = no_progress) -> None:
    """Give blurred masks of black and white a threshold, and count their pixels again."""
    annotations, paths = contents.annotations, list(contents.masks)
    if (
        annotations.threshold
        or len(annotations.classes or ()) > 2
        or not are_blurred(contents.masks)
    ):
        return
    annotations.threshold = THRESHOLD
    annotations.findings[BLURRED] += [p.name for p in paths if len(contents.masks[p].pixels) > 2]
    counted = summarize_masks(paths, False, THRESHOLD, Cache(contents.listing.tree.root), progress)
    contents.masks = dict(zip(paths, map(_checked, counted), strict=True))


def _census(annotations: Annotations) -> frozenset:
    """The same for one set of labels in two formats."""
    sizes = {item.image: len(item.instances) + bool(item.mask) for item in annotations.items}
    return frozenset(each for each in sizes.items() if each[1])


def _open_files(
    contents: Contents, by_colour: bool, cache: Cache, progress: Progress
) -> dict[Path, str]:
    """Place the items' labels. Those that cannot be read are dropped, and returned with why."""
    annotations, errors = contents.annotations, {}
    images = list(dict.fromkeys(item.image for item in annotations.items))
    masks = [item.mask for item in annotations.items if item.mask]
    prints = dict(zip(images, fingerprint_images(images, cache, progress), strict=True))
    counted = summarize_masks(masks, by_colour, annotations.threshold, cache, progress)
    summaries = dict(zip(masks, counted, strict=True))
    located, usable = FORMATS[contents.listing.format].task is DETECTION, []
    for item in annotations.items:
        try:
            image = _checked(prints[item.image])
            if item.mask:
                contents.masks[item.mask] = _checked(summaries[item.mask])
                item.size = contents.masks[item.mask].size
                if item.size not in image.frames and _same_shape(item.size, image.frames[0]):
                    item.size = image.frames[0]
                    annotations.findings[SCALED].append(item.mask.name)
            check_size(item.image, image.frames, item.size)
        except InputError as error:
            errors[item.image] = str(error).rstrip('.')
            continue
        contents.images[item.image] = image
        usable.append(item)
        if located:
            item.size = item.size or image.frames[0]
            place_instances(item, annotations)
    annotations.items = usable
    return errors


def _same_shape(one: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether one size is the other scaled, to within the rounding of the smaller."""
    (height, width), large = sorted((one, other))
    is_scaled = height < large[0] and width < large[1]
    return is_scaled and abs(height * large[1] - width * large[0]) < sum(large)


def _checked(result: Result | InputError) -> Result:
    if isinstance(result, InputError):
        raise result
    return result


def _shown(item: Sample, contents: Contents) -> set:
    if item.mask:
        return set(contents.masks[item.mask].pixels)
    return {each.name for each in item.instances}


def _settle_classes(listing: Listing, given: Sequence[str] | None, split_is_ours: bool) -> None:
    annotations = listing.annotations
    given = given and [class_name(each) for each in given]
    if given and annotations.numbered:
        objects = given[listing.paints and _is_background(given[0]) :]
        _rename(annotations, {numbered_class(at): name for at, name in enumerate(objects)})
    elif given:
        annotations.replaced_classes = annotations.classes or []

    def names(*splits: str) -> list[str]:
        items = (item for item in annotations.items if item.split in splits)
        return sorted({each.name for item in items for each in item.instances} - {VOID})

    # A name that only the user's validation split has is probably misspelt.
    learned = names('train', 'val') if split_is_ours else names('train')
    classes = list(given or annotations.classes or learned)
    if listing.paints:
        first = next(filter(_is_background, classes), BACKGROUND)
        classes = [first, *(name for name in classes if name != first)]
        annotations.findings[NO_OUTLINE] += [
            f'{each.name} in {item.image.name}'
            for item in annotations.items
            for each in item.instances
            if not each.outline
        ]
    annotations.classes = classes
    if len(set(classes)) < len(classes):
        raise InputError(f'The classes ({abbreviate(classes, 10)}) repeat a name. Correct them.')
    for name in sorted(set(names('train', 'val', 'test')) - set(classes)):
        close = get_close_matches(name, classes, n=1)
        listed = f'the classes have {close[0]!r}' if close else 'it is not among the classes'
        kind = UNKNOWN if name in names('train', 'val') else UNKNOWN_IN_TEST
        annotations.findings[kind].append(f'the labels have {name!r}, and {listed}')


def _is_background(name: str) -> bool:
    return name.strip('_').lower() == BACKGROUND


def _rename(annotations: Annotations, names: Mapping[str, str]) -> None:
    for item in annotations.items:
        item.instances = [replace(e, name=names.get(e.name, e.name)) for e in item.instances]
