"""Reads LabelMe's JSON, with one file for each image. AnyLabeling writes it too."""

import base64
import math
from pathlib import Path
from typing import Any

import numpy as np

from ...common.errors import MALFORMED_CONTENT_ERRORS, as_input_error
from ..decoding import open_image
from . import shapes
from .file_tree import FileTree
from .findings import Finding, FindingKind
from .options import ReadOptions
from .records import (
    VOID,
    Instance,
    LabelRecords,
    Sample,
    parse_class_name,
    parse_number,
    parse_size,
)

WITHOUT_AREA = ('point', 'points', 'line', 'linestrip')


def read(files: FileTree, _: ReadOptions) -> LabelRecords:
    """Yield the sample and the findings of every LabelMe JSON file."""
    for path, content in files.json_files('shapes', 'imagePath', 'flags'):
        if not isinstance(content.get('shapes'), list):
            continue
        stated = str(content.get('imagePath') or '')
        if image := files.index.find_for_label_file(path, stated):
            size = parse_size(content.get('imageHeight'), content.get('imageWidth'), path)
            with as_input_error(
                MALFORMED_CONTENT_ERRORS, f'{path} is not complete LabelMe JSON', 'Save it again.'
            ):
                yield from _read_shapes(content['shapes'], Sample(image, path, size=size), path)
        else:
            yield files.missing_image(stated, path)


def _read_shapes(entries: list[dict], sample: Sample, path: Path) -> LabelRecords:
    """Yield a finding for each shape without area, and then ``sample`` with its objects.

    Shapes with the same class and the same ``group_id`` are the parts of one object.
    """
    objects: dict[Any, Instance] = {}
    for position, entry in enumerate(entries):
        name = parse_class_name(entry['label'], path)
        kind = (entry.get('shape_type') or 'polygon').strip().lower()
        points = [parse_number(value, path) for point in entry['points'] for value in point]
        if kind == 'mask' and sample.size:
            with open_image(path, base64.b64decode(entry['mask'])) as patch:
                pixels = np.asarray(patch.convert('L'))
                left, top = map(int, points[:2])
            box, outline = shapes.from_patch(pixels, left, top, sample.size)
            objects[position] = Instance(name, box, outline, ignored=name == VOID)
        elif kind in WITHOUT_AREA or len(polygon := _shape_to_polygon(kind, points)) < 6:
            yield Finding(FindingKind.NO_AREA, path.name, name)
        else:
            key = position if entry.get('group_id') is None else (name, entry['group_id'])
            earlier_parts = objects[key].outline if key in objects else ()
            parts = [*earlier_parts, polygon]
            objects[key] = Instance(name, shapes.bounds(parts), parts, ignored=name == VOID)
    yield sample._replace(instances=tuple(objects.values()))


def _shape_to_polygon(kind: str, points: list[float]) -> shapes.Polygon:
    """Convert a LabelMe rectangle or circle to a polygon. Other points are returned unchanged."""
    if kind == 'rectangle':
        return shapes.rectangle(shapes.bounds([points]))
    if kind == 'circle':  # The points are the centre and one point on the circle.
        x, y = points[0], points[1]
        radius = math.dist(points[:2], points[2:])
        return shapes.ellipse([x - radius, y - radius, x + radius, y + radius])
    return points
