"""LabelMe's JSON, one file an image, which AnyLabeling also writes."""

import base64
import math
from pathlib import Path
from typing import Any

import numpy as np

from ...common.errors import MALFORMED, as_input_error
from ..decoding import open_image
from . import shapes
from .file_tree import FileTree
from .findings import Finding, Kind
from .options import ReadOptions
from .records import VOID, Instance, Reading, Sample, number, stated_name, stated_size

WITHOUT_AREA = ('point', 'points', 'line', 'linestrip')


def read(files: FileTree, _: ReadOptions) -> Reading:
    for path, content in files.json_files('shapes', 'imagePath', 'flags'):
        if not isinstance(content.get('shapes'), list):
            continue
        stated = str(content.get('imagePath') or '')
        if image := files.index.find_namesake(path, stated):
            size = stated_size(content.get('imageHeight'), content.get('imageWidth'), path)
            with as_input_error(
                MALFORMED, f'{path} is not complete LabelMe JSON', 'Save it again.'
            ):
                yield from _read_shapes(content['shapes'], Sample(image, path, size=size), path)
        else:
            yield files.missing(stated, path)


def _read_shapes(entries: list[dict], sample: Sample, path: Path) -> Reading:
    """Shapes of one class and one ``group_id`` are the parts of one object."""
    objects: dict[Any, Instance] = {}
    for place, entry in enumerate(entries):
        name = stated_name(entry['label'], path)
        kind = (entry.get('shape_type') or 'polygon').strip().lower()
        points = [number(value, path) for point in entry['points'] for value in point]
        if kind == 'mask' and sample.size:
            with open_image(path, base64.b64decode(entry['mask'])) as patch:
                pixels, (left, top) = np.asarray(patch.convert('L')), map(int, points[:2])
            objects[place] = Instance(
                name, *shapes.from_patch(pixels, left, top, sample.size), name == VOID
            )
        elif kind in WITHOUT_AREA or len(polygon := _polygon(kind, points)) < 6:
            yield Finding(Kind.NO_AREA, path.name, name)
        else:
            key = place if entry.get('group_id') is None else (name, entry['group_id'])
            parts = [*(objects[key].outline if key in objects else ()), polygon]
            objects[key] = Instance(name, shapes.bounds(parts), parts, name == VOID)
    yield sample._replace(instances=tuple(objects.values()))


def _polygon(kind: str, points: list[float]) -> shapes.Polygon:
    if kind == 'rectangle':
        return shapes.rectangle(shapes.bounds([points]))
    if kind == 'circle':  # its centre, and a point on it
        x, y, radius = points[0], points[1], math.dist(points[:2], points[2:])
        return shapes.ellipse([x - radius, y - radius, x + radius, y + radius])
    return points
