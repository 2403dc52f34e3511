"""Reads Cityscapes' layout: NAME_leftImg8bit.png, with several NAME_gtFine_KIND.png for each."""

import re

from .class_lists import read_class_list
from .file_tree import FileTree
from .image_index import ImageIndex
from .options import ReadOptions
from .records import ClassList, LabelRecords, Sample

LABEL_FILE = re.compile(r'_gt(Fine|Coarse)_(\w+)$')
PHOTO_ENDING = '_leftImg8bit'
#: The classes that the benchmark scores. The keys are label ids, and the order gives the train ids.
CLASSES = {
    7: 'road',
    8: 'sidewalk',
    11: 'building',
    12: 'wall',
    13: 'fence',
    17: 'pole',
    19: 'traffic light',
    20: 'traffic sign',
    21: 'vegetation',
    22: 'terrain',
    23: 'sky',
    24: 'person',
    25: 'rider',
    26: 'car',
    27: 'truck',
    28: 'bus',
    31: 'train',
    32: 'motorcycle',
    33: 'bicycle',
}
#: The kinds of mask that can be read, in order of preference.
MASK_KINDS = [
    ('Fine', 'labelTrainIds'),
    ('Fine', 'labelIds'),
    ('Coarse', 'labelTrainIds'),
    ('Coarse', 'labelIds'),
]


def read(files: FileTree, _: ReadOptions) -> LabelRecords:
    """Yield the class list, then a sample for each mask of the best kind that the dataset has."""
    mask_kinds = {
        path: match.groups()
        for path in files.label_files('.png')
        if (match := LABEL_FILE.search(path.stem))
    }
    best_kind = next((kind for kind in MASK_KINDS if kind in mask_kinds.values()), None)
    if not best_kind:
        return
    classes = ClassList(list(CLASSES.values()))
    if best_kind[1] == 'labelIds':
        void = [value for value in range(max(CLASSES)) if value not in CLASSES]
        classes = classes._replace(values=list(CLASSES), void=void)
        # CVAT and Datumaro also write this layout for a user's own classes.
        listed = read_class_list(files, 'label_colors.txt')
        if listed and not _are_cityscapes_classes(listed):
            classes = ClassList(listed.names, listed.source, void=void)
    yield classes
    photos = [path for path in files.images if path.stem.endswith(PHOTO_ENDING)]
    index = ImageIndex(files.root, photos)
    for mask, kind in mask_kinds.items():
        if kind == best_kind:
            name = LABEL_FILE.sub(PHOTO_ENDING, mask.stem)
            image = index.find(name, mask)
            yield Sample(image, mask, mask=mask) if image else files.missing_image(name, mask)


def _are_cityscapes_classes(listed: ClassList) -> bool:
    """Return True if a class list has `road` and `car` at Cityscapes' label ids, 7 and 26."""
    names = dict(enumerate(listed.names))
    return all(names.get(label_id) == CLASSES[label_id] for label_id in (7, 26))
