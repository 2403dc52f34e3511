"""Images with one mask each, in a folder of their own or beside them as NAME_mask.png."""

import re
from pathlib import Path

from ...errors import InputError
from .annotations import MISSING, Annotations, Sample
from .cityscapes import LABEL_FILE
from .class_lists import class_list
from .file_tree import OTHER_PICTURES, PHOTO_FOLDER, FileTree, ImageIndex

LOSSLESS = ('.png', '.tif', '.tiff', '.bmp', '.gif')
MASK_FOLDER = re.compile(
    r'mask|annot|(?<!un)label(?!l?ed)|segmentationclass|seg_?map|ground.?truth|manual'
    r'|(?<![a-z])(gts?|ann|seg|segmentations?)(?![a-z])(?!.*/)|\b(gt|ann_dir)\b'
)
MASK_ENDING = re.compile(
    r'[_.-](mask|label|annotation|gt|seg|segmentation|manual1|l)$', re.IGNORECASE
)
PHOTO_ENDING = re.compile(r'[_.-](image|img|rgb|sat|training|test)$', re.IGNORECASE)


def read(tree: FileTree) -> Annotations:
    def folders(path: Path) -> str:
        return '/'.join(tree.parts(path)[:-1]).lower()

    def looks_like_mask(path: Path) -> bool:
        in_folder = MASK_FOLDER.search(folders(path))
        among_photos = PHOTO_FOLDER.fullmatch(path.parent.name.lower())
        return bool((in_folder and not among_photos) or MASK_ENDING.search(path.stem))

    pictures = [each for each in tree.images if not OTHER_PICTURES.search(folders(each))]
    masks = tree.labels(*LOSSLESS)
    if not tree.patterns:
        usable = {each for each in pictures if not LABEL_FILE.search(each.stem)}
        masks = [each for each in masks if each in usable and looks_like_mask(each)]
    chosen = set(masks)
    others = [each for each in pictures if each not in chosen]
    # Masks that --labels has passed over are no photos, unless nothing else is left.
    photos = [p for p in others if not (p.suffix.lower() in LOSSLESS and looks_like_mask(p))]
    annotations, index = Annotations(), ImageIndex(tree, photos or others, PHOTO_ENDING)
    sources: dict[Path, Path] = {}
    for mask in masks:
        split, stem = tree.split_of(mask), '/'.join([*tree.parts(mask)[:-1], mask.stem])
        image = index.find(stem, '', mask, split)
        if not (image := image or index.find(MASK_ENDING.sub('', stem), '', mask, split)):
            annotations.add_faulty(MISSING, f'the image of {mask}', tree.split_of_missing(mask))
        elif (other := sources.setdefault(image, mask)) != mask:
            raise InputError(
                f'{other} and {mask} are both masks of {image.name}. Choose with --labels, such as '
                f"--labels '{'/'.join([*tree.parts(mask)[:-1], '*'])}'."
            )
        else:
            annotations.items.append(Sample(image, mask, mask=mask))
    if annotations.items:
        annotations.add_unlabelled(index.splits)
        annotations.classes, annotations.values = class_list(tree)
    elif 0 < len(lossy := [each for each in others if looks_like_mask(each)]) < len(others):
        annotations.questions.append(
            f'Masks such as {lossy[0]} have a lossy format, which blurs their class numbers. '
            'Export them as PNG.'
        )
    return annotations
