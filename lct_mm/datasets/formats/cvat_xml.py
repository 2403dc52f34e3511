"""Reads CVAT's own XML, for images or for the frames of a video."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from ...common.errors import MALFORMED_CONTENT_ERRORS, as_input_error
from . import shapes
from .file_tree import FileTree
from .findings import Finding, FindingKind
from .options import ReadOptions
from .records import (
    ClassList,
    Instance,
    LabelRecords,
    Sample,
    parse_class_name,
    parse_number,
    parse_size,
)
from .split_names import split_name

WITH_AREA = ('box', 'polygon', 'ellipse', 'mask')
WITHOUT_AREA = ('polyline', 'points', 'cuboid', 'skeleton')


def read(files: FileTree, _: ReadOptions) -> LabelRecords:
    """Yield the samples, findings and class list of every CVAT XML file."""
    for path, root in files.xml_files('annotations'):
        with as_input_error(
            MALFORMED_CONTENT_ERRORS, f'{path} is not complete CVAT XML', 'Export it again.'
        ):
            for entry in [*root.findall('image'), *_tracks_as_images(root)]:
                yield from _read_image(entry, path, files)
        names = [
            parse_class_name(label.findtext('name'), path)
            for label in root.findall('meta/*/labels/label')
            if label.findtext('type') not in ('tag', *WITHOUT_AREA)
        ]
        yield ClassList(names, path)


def _tracks_as_images(root: Element) -> Iterator[Element]:
    """Regroup the tracks of a video export into one ``<image>`` element for each labelled frame."""
    by_frame = defaultdict(list)
    for track in root.findall('track'):
        for shape in track:
            if shape.get('outside') == '0':
                shape.set('label', track.attrib['label'])
                by_frame[int(shape.attrib['frame'])].append(shape)
    size = {side: root.findtext(f'.//original_size/{side}') or '' for side in ('height', 'width')}
    for frame, frame_shapes in sorted(by_frame.items()):
        image = Element('image', size, name=f'frame_{frame:06}')
        image.extend(frame_shapes)
        yield image


def _read_image(entry: Element, path: Path, files: FileTree) -> LabelRecords:
    """Yield the findings of one ``<image>`` element, and its sample unless the image is missing."""
    name = entry.attrib['name']
    subset = entry.get('subset', '')
    split = named.split if (named := split_name(subset)) else None
    if not (image := files.index.find(f'{subset}/{name}'.lstrip('/'), path)):
        yield files.missing_image(name, path)._replace(split=split)
        return
    size = parse_size(entry.get('height'), entry.get('width'), path)
    instances = []
    for shape in sorted(entry, key=lambda shape: int(shape.get('z_order', 0))):
        if shape.tag in WITHOUT_AREA:
            yield Finding(FindingKind.NO_AREA, name, shape.get('label', ''))
        elif shape.tag in WITH_AREA:
            instances.append(_parse_shape(shape, size, path))
            if shape.tag == 'box' and parse_number(shape.get('rotation', 0), path) % 360:
                yield Finding(FindingKind.ROTATED, name, instances[-1].name)
    yield Sample(image, path, tuple(instances), size, split=split)


def _parse_shape(shape: Element, size: tuple[int, int] | None, path: Path) -> Instance:
    """Return a CVAT box, mask, ellipse or polygon as an instance."""

    def numbers(*keys: str) -> list[float]:
        return [
            parse_number(text, path) for key in keys for text in re.split('[,;]', shape.attrib[key])
        ]

    name = parse_class_name(shape.get('label'), path)
    degrees = parse_number(shape.get('rotation', 0), path)
    if shape.tag == 'box':
        corners = shapes.rectangle(numbers('xtl', 'ytl', 'xbr', 'ybr'), degrees)
        return Instance(name, shapes.bounds([corners]))
    if shape.tag == 'mask':
        # The run lengths alternate between 0 and 1, row by row, inside the mask's own box.
        left, top, width, height = map(int, numbers('left', 'top', 'width', 'height'))
        runs = list(map(int, numbers('rle')))
        patch = np.repeat(np.arange(len(runs)) % 2, runs).reshape(height, width)
        return Instance(name, *shapes.from_patch(patch, left, top, size or (0, 0)))
    if shape.tag == 'ellipse':
        x, y, radius_x, radius_y = numbers('cx', 'cy', 'rx', 'ry')
        polygon = shapes.ellipse([x - radius_x, y - radius_y, x + radius_x, y + radius_y], degrees)
    else:
        polygon = numbers('points')
    return Instance(name, shapes.bounds([polygon]), [polygon])
