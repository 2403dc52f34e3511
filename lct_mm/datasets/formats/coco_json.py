"""COCO's JSON, as COCO, CVAT, Roboflow and Label Studio write it."""

import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...errors import MALFORMED, InputError, as_input_error
from .annotations import MISSING, Annotations, Instance, Sample, class_name, number
from .file_tree import FileTree, ImageIndex, upright_size

SECTIONS = {'images', 'categories'}


def read(tree: FileTree) -> Annotations:
    annotations, index = Annotations(), ImageIndex(tree, tree.images)
    names: dict[str | None, list[str]] = {'train': [], None: [], 'val': [], 'test': []}
    sources: dict[Path, dict[str | None, Path]] = defaultdict(dict)
    for path in tree.labels('.json'):
        with as_input_error(
            ValueError, f'{path} is not JSON', 'Export it again, or choose others with --labels.'
        ):
            content = json.loads(path.read_bytes())
        if not (isinstance(content, dict) and content.keys() >= SECTIONS):
            continue
        split, start = tree.split_of(path, by_name=True), len(annotations.items)
        with as_input_error(MALFORMED, f'{path} is not complete COCO JSON', 'Export it again.'):
            names[split] += _read_file(content, path, split, index, annotations)
        for item in annotations.items[start:]:
            earlier = sources[item.image]
            for other in (each for s, each in earlier.items() if s == split or None in (s, split)):
                raise InputError(
                    f'{path} lists two images that can only be {item.image}. Add the missing one.'
                    if other == path
                    else f'{other} and {path} both label {item.image.name}. '
                    "Choose with --labels, such as --labels 'annotations/instances_*'."
                )
            earlier[split] = path
    annotations.classes = list(dict.fromkeys(names['train'] + names[None])) or None
    return annotations


def _read_file(
    content: dict, path: Path, split: str | None, index: ImageIndex, annotations: Annotations
) -> list[str]:
    """Add a file's images to the annotations, and return its class names."""
    items: dict[object, Sample | None] = {}
    for entry in content['images']:
        if (key := _id(entry['id'])) in items:
            raise InputError(f'{path} has two images with the id {entry["id"]}. Export it again.')
        name = str(entry['file_name'])
        items[key] = None
        if not (image := index.find(*os.path.splitext(name), path, split)):  # noqa: PTH122
            annotations.findings[MISSING].append(f'{name} ({path.name})')
            continue
        height, width = (round(number(entry.get(side) or 0, path)) for side in ('height', 'width'))
        item = Sample(image, split, (height, width) if height and width else upright_size(image))
        items[key] = item
        annotations.items.append(item)

    if any(each['name'] in (None, '') for each in content['categories']):
        raise InputError(f'{path} has a category without a name. Give it one.')
    names = {_id(each['id']): class_name(each['name']) for each in content['categories']}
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
            annotations.add_box(owner, _instance(entry, names[category], path), path)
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
        outline = [[number(each, path) for each in polygon] for polygon in outline]
        outline = [polygon for polygon in outline if len(polygon) >= 6] or None
    if entry.get('bbox') or not isinstance(outline, list):
        left, top, width, height = (number(each, path) for each in entry['bbox'])
        box = [left, top, left + width, top + height]
    else:
        xs, ys = ([each for polygon in outline for each in polygon[axis::2]] for axis in (0, 1))
        box = [min(xs), min(ys), max(xs), max(ys)]
    return Instance(name, box, bool(number(entry.get('iscrowd') or 0, path)), outline)


def _id(value: Any) -> Any:
    """The same for 7, 7.0 and '7'."""
    for kind in (int, float) if isinstance(value, str) else ():
        with suppress(ValueError):
            return kind(value)
    return value
