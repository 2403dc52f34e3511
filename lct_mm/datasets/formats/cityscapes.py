"""Cityscapes' layout: NAME_leftImg8bit.png, with several NAME_gtFine_KIND.png for each."""

import re

from .class_lists import read_class_list
from .file_tree import FileTree
from .image_index import ImageIndex
from .options import ReadOptions
from .records import ClassList, Reading, Sample

LABEL_FILE = re.compile(r'_gt(Fine|Coarse)_(\w+)$')
PHOTO_ENDING = '_leftImg8bit'
#: The classes that the benchmark scores, in the order of their train ids, by their label ids.
CLASSES = {
    **{7: 'road', 8: 'sidewalk', 11: 'building', 12: 'wall', 13: 'fence', 17: 'pole'},
    **{19: 'traffic light', 20: 'traffic sign', 21: 'vegetation', 22: 'terrain', 23: 'sky'},
    **{24: 'person', 25: 'rider', 26: 'car', 27: 'truck', 28: 'bus', 31: 'train'},
    **{32: 'motorcycle', 33: 'bicycle'},
}
#: The masks to use, the best first.
KINDS = [(grade, ids) for grade in ('Fine', 'Coarse') for ids in ('labelTrainIds', 'labelIds')]


def read(files: FileTree, _: ReadOptions) -> Reading:
    kinds = {
        p: match.groups() for p in files.labels('.png') if (match := LABEL_FILE.search(p.stem))
    }
    if not (kind := next((kind for kind in KINDS if kind in kinds.values()), None)):
        return
    classes = ClassList(list(CLASSES.values()))
    if kind[1] == 'labelIds':
        void = [value for value in range(max(CLASSES)) if value not in CLASSES]
        classes = classes._replace(values=list(CLASSES), void=void)
        # CVAT and Datumaro write this layout with classes of the user's own.
        own = read_class_list(files, 'label_colors.txt')
        if own and any(own.names[at : at + 1] != [CLASSES[at]] for at in (7, 26)):
            classes = ClassList(own.names, own.source, void=void)
    yield classes
    index = ImageIndex(files.root, [p for p in files.images if p.stem.endswith(PHOTO_ENDING)])
    for mask in (path for path in kinds if kinds[path] == kind):
        name = LABEL_FILE.sub(PHOTO_ENDING, mask.stem)
        image = index.find(name, mask)
        yield Sample(image, mask, mask=mask) if image else files.missing(name, mask)
