"""YOLO's text, one file an image, in the layouts of Ultralytics, Roboflow and Darknet."""

import re
from collections import Counter
from pathlib import Path

from ...errors import MALFORMED, InputError, abbreviate, as_input_error
from . import shapes
from .annotations import (
    BACKGROUNDS,
    ORPHANS,
    Annotations,
    Instance,
    Sample,
    class_name,
    number,
    numbered_class,
    stated_name,
)
from .class_lists import FORMS, class_list
from .dataset_files import descriptions
from .file_tree import FileTree, read_lines

#: How a label file starts: a class number, then at least four numbers.
ROW = re.compile(rb'(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t,;]+[-+.\deE]+){4}')
#: A coordinate beyond this is in pixels, and not a fraction that overshoots.
MAX_FRACTION = 2


def read(tree: FileTree) -> Annotations:
    annotations = Annotations(relative=True)
    files = [each for each in tree.labels('.txt') if each.name.lower() not in FORMS]
    images = {path: tree.index.find_namesake(path) for path in files}
    folders = {path.parent for path, image in images.items() if image}
    orphans = [path for path, image in images.items() if not image and path.parent in folders]
    if not any(ROW.match(path.read_bytes()) for path, image in images.items() if image):
        return annotations
    annotations.findings[ORPHANS] += [p.name for p in orphans if ROW.match(p.read_bytes())]
    has_keypoints = any('kpt_shape' in content for _, content in descriptions(tree))
    names, top = _class_names(tree), 0
    for path, image in images.items():
        if image:
            annotations.items.append(item := Sample(image, path))
            for line in dict.fromkeys(read_lines(path)):  # Ultralytics also drops a repeated row
                label, instance = _instance(line, path, has_keypoints)
                if names and label not in names:
                    raise InputError(
                        f'{path} has class {label}, which is not among the {len(names)} named from '
                        f'{min(names)} to {max(names)}. Correct the label, or add the name.'
                    )
                instance.name, top = names.get(label, instance.name), max(top, label)
                item.instances.append(instance)
    annotations.drop_copied_labels(tree.split_of)
    annotations.check_labelled_once()
    _add_backgrounds(annotations, tree)
    annotations.numbered = not names
    annotations.classes = list(names.values()) or list(map(numbered_class, range(top + 1)))
    return annotations


def _instance(line: str, path: Path, has_keypoints: bool) -> tuple[int, Instance]:
    fields = line.split() if ' ' in line or '\t' in line else re.split('[,;]', line)
    label, *values = (number(each.rstrip(',;'), path) for each in fields)
    if has_keypoints or len(values) == 5:  # a fifth is a confidence, or a track's id
        values = values[:4]
    if label < 0 or label % 1 or len(values) < 4 or len(values) % 2:
        raise InputError(
            f'{path} has the row {line[:60]!r}. Give a class number, then a box as '
            '`x y width height` or a polygon as `x y x y x y`.'
        )
    if max(values) > MAX_FRACTION:
        raise InputError(
            f"{path} has the coordinate {max(values):g}. Give fractions of the image's sides."
        )
    name = numbered_class(int(label))
    if len(values) > 4:
        return int(label), Instance(name, shapes.bounds([values]), outline=[values])
    x, y, width, height = values
    box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return int(label), Instance(name, box)


def _add_backgrounds(annotations: Annotations, tree: FileTree) -> None:
    """Among labelled images, one without a label file shows no object.

    Where most of a labelled folder has none, the dataset's labelling is unfinished.
    """
    labelled = {item.image for item in annotations.items}
    bare = [each for each in tree.images if each not in labelled]
    # A second file of a labelled image's name, such as a.png beside a.jpg, is no background.
    stems = {(each.parent, each.stem) for each in labelled} if bare else set()
    surplus = Counter(folder for folder, _ in stems)
    surplus.subtract(each.parent for each in bare)
    is_unfinished = any(surplus[folder] < 0 for folder, _ in stems)
    for image in () if is_unfinished else bare:
        if surplus[image.parent] >= 0 and (image.parent, image.stem) not in stems:
            annotations.items.append(Sample(image))
            annotations.findings[BACKGROUNDS].append(image.name)
    annotations.add_unlabelled(bare)


def _class_names(tree: FileTree) -> dict[int, str]:
    found: dict[Path, dict] = {}
    for path, content in descriptions(tree):
        with as_input_error(MALFORMED, f'{path} has faulty names', 'Give a line such as `0: cat`.'):
            if isinstance(names := content.get('names'), dict):
                found[path] = {int(k): stated_name(names[k], path) for k in sorted(names, key=int)}
            elif isinstance(names, list):
                found[path] = {at: stated_name(each, path) for at, each in enumerate(names)}
    if not found:
        paths = [*tree.ending('.names'), *tree.named('_darknet.labels')]
        found = {path: dict(enumerate(read_lines(path))) for path in paths}
    if len({repr(each) for each in found.values()}) > 1:
        raise InputError(
            f'{abbreviate(list(found))} list different classes. Leave the others out with --skip.'
        )
    listed = next(iter(found.values()), None) or dict(enumerate(class_list(tree)[0] or ()))
    return {label: class_name(name) for label, name in listed.items()}
