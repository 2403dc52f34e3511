"""Images with one mask each, in a folder of their own or beside them as NAME_mask.png."""

import re
from pathlib import Path

from ...common.errors import InputError
from .cityscapes import LABEL_FILE
from .class_lists import read_class_list
from .file_tree import FileTree
from .findings import Finding, Kind
from .image_index import OTHER_PICTURES, PHOTO_FOLDER, ImageIndex
from .options import ReadOptions
from .records import Reading, Sample
from .split_names import split_name

LOSSLESS = ('.png', '.tif', '.tiff', '.bmp', '.gif')
LOSSY = ('.jpg', '.jpeg', '.webp')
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


def read_lossy(files: FileTree, options: ReadOptions) -> Reading:
    """Photos have these formats too, so files without images prove nothing."""
    found = list(read(files, options, LOSSY))
    yield from found if any(isinstance(entry, Sample) for entry in found) else ()


def read(files: FileTree, _: ReadOptions, suffixes: tuple[str, ...] = LOSSLESS) -> Reading:
    def folders(path: Path) -> str:
        return '/'.join(files.parts(path)[:-1]).lower()

    def looks_like_mask(path: Path) -> bool:
        among_photos = PHOTO_FOLDER.fullmatch(path.parent.name.lower())
        in_folder = MASK_FOLDER.search(folders(path)) and not among_photos
        return path.suffix.lower() in suffixes and bool(in_folder or MASK_ENDING.search(path.stem))

    def is_other_picture(path: Path) -> bool:
        return bool(OTHER_PICTURES.search(folders(path)) or LABEL_FILE.search(path.stem))

    masks = files.labels(*suffixes)
    if not files.patterns:
        masks = [mask for mask in masks if looks_like_mask(mask) and not is_other_picture(mask)]
    others = sorted({image for image in files.images if not is_other_picture(image)} - set(masks))
    # Masks that are not chosen are no photos, unless nothing else is left.
    photos = [image for image in others if not looks_like_mask(image)] or others
    index = ImageIndex(files.root, photos, PHOTO_ENDING, PHOTO_START)
    pairs: dict[Path, Path] = {}
    for mask in masks:
        stems = (mask.stem, MASK_ENDING.sub('', mask.stem), MASK_START.sub('', mask.stem))
        image = next(filter(None, (index.find(stem, mask) for stem in stems)), None)
        if image and (other := pairs.setdefault(image, mask)) != mask:
            flags = ' or '.join(_flag_for(path, files) for path in (other, mask))
            raise InputError(
                f'{other} and {mask} are both masks of {image.name}. Choose with {flags}.'
            )
    yield from (Sample(image, mask, mask=mask) for image, mask in pairs.items())

    # A folder without any pair holds another kind of mask, unless it is named as a split.
    paired, used_folders = set(pairs.values()), {mask.parent for mask in pairs.values()}
    for mask in (mask for mask in masks if mask not in paired):
        is_lost = mask.parent in used_folders or any(map(split_name, files.parts(mask)[:-1]))
        yield files.missing(mask.stem, mask) if is_lost else Finding(Kind.ORPHAN, files.name(mask))
    if pairs and (listed := read_class_list(files)):
        yield listed


def _flag_for(mask: Path, files: FileTree) -> str:
    """Return the flag that chooses the masks like this one, in every split."""
    folders = ['*' if (n := split_name(p)) and not n.rest else p for p in files.parts(mask)[:-1]]
    ending = found[0] if (found := MASK_ENDING.search(mask.stem)) else ''
    return f"--labels '{'/'.join([*folders, f'*{ending}{mask.suffix}'])}'"
