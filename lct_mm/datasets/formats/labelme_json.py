"""LabelMe's JSON, one file an image, which AnyLabeling also writes."""

import base64
import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from ...errors import MALFORMED, as_input_error
from ..decoding import open_image
from . import shapes
from .annotations import (
    MISSING,
    NO_AREA,
    VOID,
    Annotations,
    Instance,
    Sample,
    number,
    stated_name,
    stated_size,
)
from .file_tree import FileTree

WITHOUT_AREA = ('point', 'points', 'line', 'linestrip')


def read(tree: FileTree) -> Annotations:
    annotations = Annotations()
    for path, content in tree.json_files('shapes', 'imagePath', 'flags'):
        if not isinstance(content.get('shapes'), list):
            continue
        stated = str(content.get('imagePath') or '')
        # The file's own name comes first, since renaming a pair leaves the stated one behind.
        image = tree.index.find_namesake(path, Path(stated).suffix)
        if not (image := image or tree.index.find_name(stated, path, tree.split_of(path))):
            annotations.add_faulty(
                MISSING, f'{stated or path.stem} ({path.name})', tree.split_of_missing(path)
            )
            continue
        size = stated_size(content.get('imageHeight'), content.get('imageWidth'), path)
        annotations.items.append(item := Sample(image, path, size=size))
        with as_input_error(MALFORMED, f'{path} is not complete LabelMe JSON', 'Save it again.'):
            _add_shapes(content['shapes'], item, path, annotations)
    annotations.drop_copied_labels(tree.split_of)
    annotations.check_labelled_once()
    annotations.add_unlabelled(tree.images)
    return annotations


def _add_shapes(entries: list[dict], item: Sample, path: Path, annotations: Annotations) -> None:
    """Shapes of one class and one ``group_id`` are the parts of one object."""
    groups: dict[tuple, list[shapes.Polygon]] = defaultdict(list)
    for entry in entries:
        name = stated_name(entry['label'], path)
        kind = (entry.get('shape_type') or 'polygon').strip().lower()
        points = [number(each, path) for point in entry['points'] for each in point]
        if kind == 'mask' and item.size:
            with open_image(path, base64.b64decode(entry['mask'])) as patch:
                left, top = map(int, points[:2])
                box, runs = shapes.from_patch(np.asarray(patch.convert('L')), left, top, item.size)
            item.instances.append(Instance(name, box, name == VOID, runs))
        elif kind in WITHOUT_AREA or len(polygon := _polygon(kind, points)) < 6:
            annotations.findings[NO_AREA].append(f'{name} in {path.name}')
        else:
            group = entry.get('group_id')
            parts = [] if group is None else groups[name, group]
            if not parts:
                item.instances.append(Instance(name, None, name == VOID, parts))
            parts.append(polygon)
    for each in item.instances:
        each.box = each.box or shapes.bounds(each.outline)


def _polygon(kind: str, points: list[float]) -> shapes.Polygon:
    if kind == 'rectangle':
        return shapes.rectangle(shapes.bounds([points]))
    if kind == 'circle':  # its centre, and a point on it
        x, y, radius = points[0], points[1], math.dist(points[:2], points[2:])
        return shapes.ellipse([x - radius, y - radius, x + radius, y + radius])
    return points
