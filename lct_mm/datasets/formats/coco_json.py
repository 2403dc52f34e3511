"""COCO's JSON, as COCO, CVAT, Roboflow and Label Studio write it."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from ...common.errors import MALFORMED, InputError, as_input_error
from . import shapes
from .file_tree import FileTree
from .findings import Finding, Kind
from .options import ReadOptions
from .records import (
    ClassList,
    Instance,
    Reading,
    Sample,
    class_name,
    number,
    stated_name,
    stated_size,
)


def read(files: FileTree, _: ReadOptions) -> Reading:
    for path, content in files.json_files('images', 'annotations', 'categories'):
        if content.keys() >= {'images', 'categories'}:
            with as_input_error(MALFORMED, f'{path} is not complete COCO JSON', 'Export it again.'):
                yield from _read_file(content, path, files)


def _read_file(content: dict, path: Path, files: FileTree) -> Reading:
    images = {_id(entry['id']): entry for entry in content['images']}
    names = {_id(entry['id']): stated_name(entry['name'], path) for entry in content['categories']}
    if len(images) < len(content['images']) or len(names) < len(content['categories']):
        raise InputError(f'{path} has two images or two categories with one id. Export it again.')
    instances: dict[Any, list[Instance]] = {key: [] for key in images}
    for entry in content.get('annotations') or []:
        image_id, category = _id(entry['image_id']), _id(entry['category_id'])
        if image_id not in images or category not in names:
            raise InputError(
                f'{path} has an annotation of image {entry["image_id"]} and category '
                f'{entry["category_id"]}, and does not list both. Export it again.'
            )
        instance, attributes = _instance(entry, names[category], path), entry.get('attributes')
        degrees = number((isinstance(attributes, dict) and attributes.get('rotation')) or 0, path)
        if degrees % 360 and not instance.outline:  # CVAT's
            instance = instance._replace(
                box=shapes.bounds([shapes.rectangle(instance.box, degrees)])
            )
            yield Finding(Kind.ROTATED, str(images[image_id]['file_name']), instance.name)
        instances[image_id].append(instance)

    for key, entry in images.items():
        if image := files.index.find(name := str(entry['file_name']), path):
            size = stated_size(entry.get('height'), entry.get('width'), path)
            yield Sample(image, path, tuple(instances[key]), size)
        else:
            yield files.missing(name, path)

    # Roboflow lists the project's name as a category, above the real ones.
    used = {instance.name for found in instances.values() for instance in found}
    parents = {class_name(entry.get('supercategory')) for entry in content['categories']} - used
    headings = {
        _id(entry['id'])
        for entry in content['categories']
        if entry.get('supercategory') == 'none' and class_name(entry['name']) in parents
    }
    in_order = sorted(names.keys() - headings, key=lambda key: (isinstance(key, str), key))
    yield ClassList([names[key] for key in in_order], path)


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
    return Instance(name, box, outline, bool(number(entry.get('iscrowd') or 0, path)))


def _id(value: Any) -> Any:
    """The same for 7, 7.0 and '7'."""
    for kind in (int, float) if isinstance(value, str) else ():
        with suppress(ValueError):
            return kind(value)
    return value
