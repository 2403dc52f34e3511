"""Reads COCO's JSON, as COCO, CVAT, Roboflow and Label Studio write it."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from ...common.errors import MALFORMED_CONTENT_ERRORS, InputError, as_input_error
from . import shapes
from .file_tree import FileTree
from .findings import Finding, FindingKind
from .options import ReadOptions
from .records import (
    ClassList,
    Instance,
    LabelRecords,
    Sample,
    normalize_class_name,
    parse_class_name,
    parse_number,
    parse_size,
)


def read(files: FileTree, _: ReadOptions) -> LabelRecords:
    """Yield the samples, findings and class list of every COCO JSON file."""
    for path, content in files.json_files('images', 'annotations', 'categories'):
        if content.keys() >= {'images', 'categories'}:
            with as_input_error(
                MALFORMED_CONTENT_ERRORS, f'{path} is not complete COCO JSON', 'Export it again.'
            ):
                yield from _read_file(content, path, files)


def _read_file(content: dict, path: Path, files: FileTree) -> LabelRecords:
    """Yield the samples and findings of one parsed COCO file, and then its class list."""
    images = {_normalize_id(entry['id']): entry for entry in content['images']}
    names = {
        _normalize_id(entry['id']): parse_class_name(entry['name'], path)
        for entry in content['categories']
    }
    if len(images) < len(content['images']) or len(names) < len(content['categories']):
        raise InputError(f'{path} has two images or two categories with one id. Export it again.')
    instances: dict[Any, list[Instance]] = {key: [] for key in images}
    for entry in content.get('annotations') or []:
        image_id = _normalize_id(entry['image_id'])
        category = _normalize_id(entry['category_id'])
        if image_id not in images or category not in names:
            raise InputError(
                f'{path} has an annotation of image {entry["image_id"]} and category '
                f'{entry["category_id"]}, and does not list both. Export it again.'
            )
        instance = _parse_annotation(entry, names[category], path)
        attributes = entry.get('attributes')  # CVAT stores a box's rotation here.
        rotation = attributes.get('rotation') if isinstance(attributes, dict) else None
        degrees = parse_number(rotation or 0, path)
        if degrees % 360 and not instance.outline:
            instance = instance._replace(
                box=shapes.bounds([shapes.rectangle(instance.box, degrees)])
            )
            yield Finding(FindingKind.ROTATED, str(images[image_id]['file_name']), instance.name)
        instances[image_id].append(instance)

    for key, entry in images.items():
        name = str(entry['file_name'])
        if image := files.index.find(name, path):
            size = parse_size(entry.get('height'), entry.get('width'), path)
            yield Sample(image, path, tuple(instances[key]), size)
        else:
            yield files.missing_image(name, path)

    # Roboflow lists the project's name as a parent category of the real ones. It is not a class.
    used = {instance.name for image_instances in instances.values() for instance in image_instances}
    parents = {
        normalize_class_name(entry.get('supercategory')) for entry in content['categories']
    } - used
    headings = {
        _normalize_id(entry['id'])
        for entry in content['categories']
        if entry.get('supercategory') == 'none' and normalize_class_name(entry['name']) in parents
    }
    in_order = sorted(names.keys() - headings, key=lambda key: (isinstance(key, str), key))
    yield ClassList([names[key] for key in in_order], path)


def _parse_annotation(entry: dict, name: str, path: Path) -> Instance:
    """Return a COCO annotation as an instance. Without a ``bbox``, its polygons give the box."""
    outline = entry.get('segmentation') or None
    if isinstance(outline, list):
        outline = outline if isinstance(outline[0], list) else [outline]  # VIA does not nest it.
        outline = [[parse_number(value, path) for value in polygon] for polygon in outline]
        outline = [polygon for polygon in outline if len(polygon) >= 6] or None
    if entry.get('bbox') or not isinstance(outline, list):
        left, top, width, height = (parse_number(value, path) for value in entry['bbox'])
        box = [left, top, left + width, top + height]
    else:
        box = shapes.bounds(outline)
    return Instance(name, box, outline, bool(parse_number(entry.get('iscrowd') or 0, path)))


def _normalize_id(value: Any) -> Any:
    """Return an id as a number if it is one, so that 7, 7.0 and '7' compare equal."""
    if isinstance(value, str):
        for number_type in (int, float):
            with suppress(ValueError):
                return number_type(value)
    return value
