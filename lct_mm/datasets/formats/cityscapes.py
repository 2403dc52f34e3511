"""Cityscapes' layout: NAME_leftImg8bit.png, with several NAME_gtFine_KIND.png for each."""

import re

from .annotations import MISSING, Annotations, Sample
from .class_lists import class_list
from .file_tree import FileTree, ImageIndex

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


def read(tree: FileTree) -> Annotations:
    found = [
        (path, match) for path in tree.labels('.png') if (match := LABEL_FILE.search(path.stem))
    ]
    present = {match.groups() for _, match in found}
    if not (kind := next((each for each in KINDS if each in present), None)):
        return Annotations()
    annotations = Annotations(classes=list(CLASSES.values()))
    if kind[1] == 'labelIds':
        # CVAT and Datumaro write this layout with classes of the user's own.
        own = class_list(tree)[0] if tree.named('label_colors.txt') else None
        if own and any(own[at : at + 1] != [CLASSES[at]] for at in (7, 26)):
            annotations.classes = own
        else:
            annotations.values = list(CLASSES)
        annotations.void_values = tuple(each for each in range(max(CLASSES)) if each not in CLASSES)
    index = ImageIndex(tree, [each for each in tree.images if each.stem.endswith(PHOTO_ENDING)])
    for mask in (path for path, match in found if match.groups() == kind):
        stem = LABEL_FILE.sub(PHOTO_ENDING, mask.stem)
        if image := index.find(stem, '.png', mask, tree.split_of(mask)):
            annotations.items.append(Sample(image, mask, mask=mask))
        else:
            annotations.add_faulty(MISSING, f'the image of {mask}', tree.split_of_missing(mask))
    annotations.add_unlabelled(index.splits)
    return annotations
