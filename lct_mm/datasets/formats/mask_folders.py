"""Images with one mask each, in a folder of their own or beside them as NAME_mask.png."""

import re
from pathlib import Path

from ...errors import InputError
from .annotations import MISSING, ORPHANS, Annotations, Sample
from .cityscapes import LABEL_FILE
from .class_lists import class_list
from .file_tree import OTHER_PICTURES, PHOTO_FOLDER, FileTree, ImageIndex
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
MASK_START = re.compile(r'(?<=/)(mask|label|gt|seg)[_.-]?(?=\d[^/]*$)', re.IGNORECASE)
PHOTO_ENDING = re.compile(r'[_.-](image|img|rgb|sat|training|test)$', re.IGNORECASE)
PHOTO_START = re.compile(r'^(image|img)[_.-]?(?=\d)', re.IGNORECASE)


def read_lossy(tree: FileTree) -> Annotations:
    """Photos have these formats too, so a file without an image proves nothing."""
    annotations = read(tree, LOSSY)
    return annotations if annotations.items else Annotations()


def read(tree: FileTree, suffixes: tuple[str, ...] = LOSSLESS) -> Annotations:
    def folders(path: Path) -> str:
        return '/'.join(tree.parts(path)[:-1]).lower()

    def looks_like_mask(path: Path) -> bool:
        in_folder = MASK_FOLDER.search(folders(path))
        among_photos = PHOTO_FOLDER.fullmatch(path.parent.name.lower())
        return bool((in_folder and not among_photos) or MASK_ENDING.search(path.stem))

    pictures = [each for each in tree.images if not OTHER_PICTURES.search(folders(each))]
    masks = tree.labels(*suffixes)
    if not tree.patterns:
        usable = {each for each in pictures if not LABEL_FILE.search(each.stem)}
        masks = [each for each in masks if each in usable and looks_like_mask(each)]
    chosen = set(masks)
    others = [each for each in pictures if each not in chosen]
    # Masks that --labels has passed over are no photos, unless nothing else is left.
    photos = [p for p in others if not (p.suffix.lower() in suffixes and looks_like_mask(p))]
    annotations, index = (
        Annotations(),
        ImageIndex(tree, photos or others, PHOTO_ENDING, PHOTO_START),
    )
    sources: dict[Path, Path] = {}
    alone = []
    for mask in masks:
        split, stem = tree.split_of(mask), '/'.join([*tree.parts(mask)[:-1], mask.stem])
        stems = (stem, MASK_ENDING.sub('', stem), MASK_START.sub('', stem))
        if not (image := next(filter(None, (index.find(s, '', mask, split) for s in stems)), None)):
            alone.append(mask)
        elif (other := sources.setdefault(image, mask)) != mask:
            raise InputError(
                f'{other} and {mask} are both masks of {image.name}. Choose with '
                f'{" or ".join(_flag_for(each, tree) for each in (other, mask))}.'
            )
        else:
            annotations.items.append(Sample(image, mask, mask=mask))
    _add_unpaired(alone, list(sources.values()), tree, annotations)
    if annotations.items:
        annotations.add_unlabelled(index.splits)
        annotations.classes, annotations.values = class_list(tree)
    return annotations


def _flag_for(mask: Path, tree: FileTree) -> str:
    """What chooses the masks like this one, in every split."""
    folders = [
        '*' if (n := split_name(each)) and not n.rest else each for each in tree.parts(mask)[:-1]
    ]
    ending = found[0] if (found := MASK_ENDING.search(mask.stem)) else ''
    return f"--labels '{'/'.join([*folders, f'*{ending}{mask.suffix}'])}'"


def _add_unpaired(
    masks: list[Path], paired: list[Path], tree: FileTree, annotations: Annotations
) -> None:
    """A folder without any pair, beside one that has its split's masks, holds another kind."""
    folders = {each.parent for each in paired}
    places = {(each.parent.parent, tree.split_of(each)) for each in paired}
    for mask in masks:
        is_beside = (mask.parent.parent, tree.split_of(mask)) in places
        if (
            is_beside
            and mask.parent not in folders
            and MASK_FOLDER.search(mask.parent.name.lower())
        ):
            annotations.findings[ORPHANS].append(tree.name(mask))
        else:
            annotations.add_faulty(MISSING, f'the image of {mask}', tree.split_of_missing(mask))
