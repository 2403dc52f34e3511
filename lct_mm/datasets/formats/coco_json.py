"""COCO's JSON, as COCO, CVAT, Roboflow and Label Studio write it."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from ...errors import MALFORMED, InputError, as_input_error
from . import shapes
from .annotations import (
    MISSING,
    ROTATED,
    Annotations,
    Instance,
    Sample,
    class_name,
    number,
    stated_name,
    stated_size,
)
from .file_tree import FileTree

SECTIONS = {'images', 'categories'}


def read(tree: FileTree) -> Annotations:
    annotations = Annotations()
    learned: list[str] = []
    others: list[str] = []
    for path, content in tree.json_files('images', 'annotations', 'categories'):
        if content.keys() >= SECTIONS:
            with as_input_error(MALFORMED, f'{path} is not complete COCO JSON', 'Export it again.'):
                names = _read_file(content, path, tree, annotations)
            if tree.split_of(path, by_name=True) in ('train', None):
                learned += names
            others += names
    _drop_the_whole_that_was_split(annotations)
    annotations.check_labelled_once()
    annotations.add_unlabelled(tree.images)
    annotations.classes = list(dict.fromkeys(learned or others)) or None
    return annotations


def _drop_the_whole_that_was_split(annotations: Annotations) -> None:
    """People keep all.json beside the train.json and val.json that they made of it."""
    parts = [item for item in annotations.items if item.stated]
    if {item.image for item in parts} == {item.image for item in annotations.items}:
        annotations.items = parts


def _read_file(content: dict, path: Path, tree: FileTree, annotations: Annotations) -> list[str]:
    """Add a file's images to the annotations, and return its class names."""
    items: dict[object, Sample | None] = {}
    split = tree.split_of(path, by_name=True)
    for entry in content['images']:
        if (key := _id(entry['id'])) in items:
            raise InputError(f'{path} has two images with the id {entry["id"]}. Export it again.')
        name = str(entry['file_name'])
        items[key] = None
        if not (image := tree.index.find_name(name, path, split)):
            annotations.add_faulty(
                MISSING, f'{name} ({path.name})', tree.split_of_missing(path, name, split)
            )
            continue
        size = stated_size(entry.get('height'), entry.get('width'), path)
        items[key] = item = Sample(image, path, split, size)
        annotations.items.append(item)

    names = {_id(each['id']): stated_name(each['name'], path) for each in content['categories']}
    if len(names) < len(content['categories']):
        raise InputError(f'{path} has two categories with one id. Export it again.')
    used = set()
    for entry in content.get('annotations') or []:
        image_id, category = _id(entry['image_id']), _id(entry['category_id'])
        if image_id not in items or category not in names:
            raise InputError(
                f'{path} has an annotation of image {entry["image_id"]} and category '
                f'{entry["category_id"]}, and does not list both. Export it again.'
            )
        used.add(category)
        if owner := items[image_id]:
            owner.instances.append(instance := _instance(entry, names[category], path))
            attributes = entry.get('attributes')  # CVAT's
            degrees = number(
                (isinstance(attributes, dict) and attributes.get('rotation')) or 0, path
            )
            if degrees % 360 and instance.box and not instance.outline:
                instance.box = shapes.bounds([shapes.rectangle(instance.box, degrees)])
                annotations.findings[ROTATED].append(f'{instance.name} in {owner.image.name}')
    # Roboflow lists the project's name as a category, above the real ones.
    parents = {class_name(each.get('supercategory')) for each in content['categories']}
    headings = {
        _id(each['id'])
        for each in content['categories']
        if each.get('supercategory') == 'none' and class_name(each['name']) in parents
    }
    in_order = sorted(names, key=lambda key: (isinstance(key, str), key))
    return [names[key] for key in in_order if key in used or key not in headings]


def _instance(entry: dict, name: str, path: Path) -> Instance:
    outline = entry.get('segmentation') or None
    if isinstance(outline, list):
        outline = outline if isinstance(outline[0], list) else [outline]  # as VIA writes it
        outline = [[number(each, path) for each in polygon] for polygon in outline]
        outline = [polygon for polygon in outline if len(polygon) >= 6] or None
    if entry.get('bbox') or not isinstance(outline, list):
        left, top, width, height = (number(each, path) for each in entry['bbox'])
        box = [left, top, left + width, top + height]
    else:
        box = shapes.bounds(outline)
    return Instance(name, box, bool(number(entry.get('iscrowd') or 0, path)), outline)


def _id(value: Any) -> Any:
    """The same for 7, 7.0 and '7'."""
    for kind in (int, float) if isinstance(value, str) else ():
        with suppress(ValueError):
            return kind(value)
    return value
