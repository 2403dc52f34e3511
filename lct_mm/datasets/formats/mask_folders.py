"""Images with one PNG mask each, in a folder of their own or beside them as NAME_mask.png."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ...errors import InputError, abbreviate, as_input_error
from ..images import IMAGE_ERRORS
from ..voc import IGNORE
from .annotations import MISSING, UNLABELLED, Annotations, Sample
from .class_lists import class_list
from .file_tree import FileTree, ImageIndex

MASK_FOLDER = re.compile(
    r'mask|annot|(?<!un)label(?!l?ed)|segmentationclass|seg_?map|ground_?truth|\b(gt|ann_dir)\b'
)
MASK_ENDING = re.compile(r'[_-](mask|label|gt)$', re.IGNORECASE)
INSTANCE_MASKS = 'SegmentationObject'
#: Added to a packed colour, to tell it from a class number.
COLOUR = 1 << 24


def read(tree: FileTree) -> Annotations:
    def looks_like_mask(path: Path) -> bool:
        folders = '/'.join(tree.parts(path)[:-1]).lower()
        return bool(MASK_FOLDER.search(folders) or MASK_ENDING.search(path.stem))

    masks = [each for each in tree.labels('.png') if tree.patterns or looks_like_mask(each)]
    chosen = set(masks)
    others = [each for each in tree.images if each not in chosen]
    others = [each for each in others if INSTANCE_MASKS not in each.parts]
    # Masks that --labels has passed over are no photos, unless nothing else is left.
    photos = [
        p for p in others if not (p.suffix.lower() == '.png' and looks_like_mask(p))
    ] or others
    annotations, index = Annotations(), ImageIndex(tree, photos)
    sources: dict[Path, Path] = {}
    for mask in masks:
        split, stem = tree.split_of(mask), '/'.join([*tree.parts(mask)[:-1], mask.stem])
        image = index.find(stem, '', mask, split)
        if not (image := image or index.find(MASK_ENDING.sub('', stem), '', mask, split)):
            annotations.findings[MISSING].append(f'the image of {mask}')
        elif (other := sources.setdefault(image, mask)) != mask:
            raise InputError(
                f'{other} and {mask} are both masks of {image.name}. Choose with --labels, such as '
                f"--labels '{'/'.join([*tree.parts(mask)[:-1], '*'])}'."
            )
        else:
            annotations.items.append(Sample(image, split or tree.split_of(image), mask=mask))
    if annotations.items:
        annotations.findings[UNLABELLED] += [
            each.name for each in index.splits if each not in sources
        ]
        annotations.classes, annotations.values = class_list(tree)
    return annotations


def in_colour(values: Sequence | None) -> bool:
    return not all(isinstance(each, int) for each in values or ())


def raw_mask(path: Path | str, by_colour: bool = False) -> np.ndarray:
    """Each pixel's number, or else its packed colour. A palette PNG has both."""
    with (
        as_input_error(IMAGE_ERRORS, f'{path} is truncated or not an image', 'Replace it.'),
        Image.open(path) as file,
    ):
        paletted = file.mode == 'P'
        if file.mode not in ('RGB', 'RGBA', 'LA') and not (paletted and by_colour):
            return np.asarray(file).astype(np.int32)
        void = np.asarray(file) == IGNORE if paletted else False
        red, green, blue = np.moveaxis(np.asarray(file.convert('RGB'), np.int32), 2, 0)
    return np.where(void, IGNORE, COLOUR + (red << 16) + (green << 8) + blue)


def unpack_mask_value(raw: int) -> int | tuple[int, ...]:
    """A raw value as a user would write it. A grey is a number."""
    colour = tuple((raw % COLOUR).to_bytes(3, 'big'))
    return raw if raw < COLOUR else colour[0] if len(set(colour)) == 1 else colour


def label_table(values: Sequence, ignore_label: int | None) -> dict[int, int]:
    """The label of each raw value, given each class's number or (red, green, blue)."""

    def packed(colour: Sequence[int]) -> int:
        return COLOUR + int.from_bytes(bytes(colour), 'big')

    ignored = [(value, IGNORE) for value in (IGNORE, ignore_label) if value is not None]
    table: dict[int, int] = {}
    for value, label in [*ignored, *zip(values, range(len(values)), strict=True)]:
        if not isinstance(value, int):  # a grey PNG holds the colour's place in the list
            table |= {packed(value): label, label: label}
        else:
            table |= {value: label} | ({packed([value] * 3): label} if value < 256 else {})
    return table


def read_mask(path: Path | str, table: dict[int, int], by_colour: bool = False) -> np.ndarray:
    raw, known = raw_mask(path, by_colour), np.array(sorted(table))
    places = np.searchsorted(known, raw).clip(max=len(known) - 1)
    if (strangers := known[places] != raw).any():
        values = [unpack_mask_value(each) for each in np.unique(raw[strangers]).tolist()]
        raise InputError(
            f'{path} holds {abbreviate(values)}, which is no class and is not ignored. Correct the '
            'mask, the classes or the ignore label.'
        )
    return np.array([table[each] for each in known], np.uint8)[places]
