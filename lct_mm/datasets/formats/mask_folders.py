"""Reads images with one mask each, in a mask folder or beside the image as NAME_mask.png."""

import re
from pathlib import Path

from ...common.errors import InputError
from .cityscapes import LABEL_FILE
from .class_lists import read_class_list
from .file_tree import FileTree
from .findings import Finding, FindingKind
from .image_index import OTHER_PICTURES, PHOTO_FOLDER, ImageIndex
from .options import ReadOptions
from .records import LabelRecords, Sample
from .split_names import split_name

LOSSLESS_SUFFIXES = ('.png', '.tif', '.tiff', '.bmp', '.gif')
LOSSY_SUFFIXES = ('.jpg', '.jpeg', '.webp')
MASK_FOLDER = re.compile(
    r'mask|annot|(?<!un)label(?!l?ed)|segmentationclass|seg_?map|ground.?truth|manual'
    r'|(?<![a-z])(gts?|ann|seg|segmentations?)(?![a-z])(?!.*/)|\b(gt|ann_dir)\b'
)
MASK_ENDING = re.compile(
    r'[_.-](mask|label|annotation|gt|seg|segmentation|manual1|l)$', re.IGNORECASE
)
MASK_START = re.compile(r'^(mask|label|gt|seg)[_.-]?(?=\d)', re.IGNORECASE)
PHOTO_ENDING = re.compile(r'[_.-](image|img|rgb|sat|training|test)$', re.IGNORECASE)
PHOTO_START = re.compile(r'^(image|img)[_.-]?(?=\d)', re.IGNORECASE)


def read_lossy(files: FileTree, options: ReadOptions) -> LabelRecords:
    """Read masks in JPEG or WebP, but yield nothing unless at least one has an image.

    Photos have these formats too, so an unpaired file is no evidence of a missing image.
    """
    found = list(read(files, options, LOSSY_SUFFIXES))
    if any(isinstance(entry, Sample) for entry in found):
        yield from found


def read(
    files: FileTree, _: ReadOptions, suffixes: tuple[str, ...] = LOSSLESS_SUFFIXES
) -> LabelRecords:
    """Pair masks with images by name, and yield the samples, findings and class list."""

    def folders(path: Path) -> str:
        return '/'.join(files.parts(path)[:-1]).lower()

    def looks_like_mask(path: Path) -> bool:
        among_photos = PHOTO_FOLDER.fullmatch(path.parent.name.lower())
        in_folder = MASK_FOLDER.search(folders(path)) and not among_photos
        return path.suffix.lower() in suffixes and bool(in_folder or MASK_ENDING.search(path.stem))

    def is_other_picture(path: Path) -> bool:
        return bool(OTHER_PICTURES.search(folders(path)) or LABEL_FILE.search(path.stem))

    masks = files.label_files(*suffixes)
    if not files.patterns:
        masks = [mask for mask in masks if looks_like_mask(mask) and not is_other_picture(mask)]
    non_masks = sorted(
        {image for image in files.images if not is_other_picture(image)} - set(masks)
    )
    # A mask that `--labels` did not select must not be taken for a photo, unless no photo is left.
    photos = [image for image in non_masks if not looks_like_mask(image)] or non_masks
    index = ImageIndex(files.root, photos, PHOTO_ENDING, PHOTO_START)
    pairs: dict[Path, Path] = {}
    for mask in masks:
        stems = (mask.stem, MASK_ENDING.sub('', mask.stem), MASK_START.sub('', mask.stem))
        image = next(filter(None, (index.find(stem, mask) for stem in stems)), None)
        if image and pairs.setdefault(image, mask) != mask:
            first_mask = pairs[image]
            flags = ' or '.join(_labels_flag_for(path, files) for path in (first_mask, mask))
            raise InputError(
                f'{first_mask} and {mask} are both masks of {image.name}. Choose with {flags}.'
            )
    yield from (Sample(image, mask, mask=mask) for image, mask in pairs.items())

    # If no mask in a folder has an image, the folder holds another kind of mask, and its images do
    # not count as missing. A folder that is named as a split is the exception.
    paired = set(pairs.values())
    used_folders = {mask.parent for mask in paired}
    for mask in masks:
        if mask in paired:
            continue
        if mask.parent in used_folders or any(map(split_name, files.parts(mask)[:-1])):
            yield files.missing_image(mask.stem, mask)
        else:
            yield Finding(FindingKind.ORPHAN, files.name(mask))
    if pairs and (listed := read_class_list(files)):
        yield listed


def _labels_flag_for(mask: Path, files: FileTree) -> str:
    """Return the ``--labels`` flag that selects the masks like this one, in every split."""
    folders = []
    for folder in files.parts(mask)[:-1]:
        named = split_name(folder)
        folders.append('*' if named and not named.rest else folder)
    ending = found[0] if (found := MASK_ENDING.search(mask.stem)) else ''
    return f"--labels '{'/'.join([*folders, f'*{ending}{mask.suffix}'])}'"
