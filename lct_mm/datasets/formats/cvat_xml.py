"""CVAT's own XML, for images or for the frames of a video."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from ...common.errors import MALFORMED, as_input_error
from . import shapes
from .file_tree import FileTree
from .findings import Finding, Kind
from .options import ReadOptions
from .records import ClassList, Instance, Reading, Sample, number, stated_name, stated_size
from .split_names import split_name

WITH_AREA = ('box', 'polygon', 'ellipse', 'mask')
WITHOUT_AREA = ('polyline', 'points', 'cuboid', 'skeleton')


def read(files: FileTree, _: ReadOptions) -> Reading:
    for path, root in files.xml_files('annotations'):
        with as_input_error(MALFORMED, f'{path} is not complete CVAT XML', 'Export it again.'):
            for entry in [*root.findall('image'), *_frames(root)]:
                yield from _read_image(entry, path, files)
        names = [
            stated_name(label.findtext('name'), path)
            for label in root.findall('meta/*/labels/label')
            if label.findtext('type') not in ('tag', *WITHOUT_AREA)
        ]
        yield ClassList(names, path)


def _frames(root: Element) -> Iterator[Element]:
    """A video's tracks, regrouped as an export for images has them."""
    by_frame = defaultdict(list)
    for track in root.findall('track'):
        for shape in (each for each in track if each.get('outside') == '0'):
            shape.set('label', track.attrib['label'])
            by_frame[int(shape.attrib['frame'])].append(shape)
    size = {side: root.findtext(f'.//original_size/{side}') or '' for side in ('height', 'width')}
    for frame, members in sorted(by_frame.items()):
        (image := Element('image', size, name=f'frame_{frame:06}')).extend(members)
        yield image


def _read_image(entry: Element, path: Path, files: FileTree) -> Reading:
    name, subset = entry.attrib['name'], entry.get('subset', '')
    split = named.split if (named := split_name(subset)) else None
    if not (image := files.index.find(f'{subset}/{name}'.lstrip('/'), path)):
        yield files.missing(name, path)._replace(split=split)
        return
    size, instances = stated_size(entry.get('height'), entry.get('width'), path), []
    for shape in sorted(entry, key=lambda shape: int(shape.get('z_order', 0))):
        if shape.tag in WITHOUT_AREA:
            yield Finding(Kind.NO_AREA, name, shape.get('label', ''))
        elif shape.tag in WITH_AREA:
            instances.append(_instance(shape, size, path))
            if shape.tag == 'box' and number(shape.get('rotation', 0), path) % 360:
                yield Finding(Kind.ROTATED, name, instances[-1].name)
    yield Sample(image, path, tuple(instances), size, split=split)


def _instance(shape: Element, size: tuple[int, int] | None, path: Path) -> Instance:
    def numbers(*keys: str) -> list[float]:
        return [number(each, path) for key in keys for each in re.split('[,;]', shape.attrib[key])]

    name = stated_name(shape.get('label'), path)
    degrees = number(shape.get('rotation', 0), path)
    if shape.tag == 'box':
        corners = shapes.rectangle(numbers('xtl', 'ytl', 'xbr', 'ybr'), degrees)
        return Instance(name, shapes.bounds([corners]))
    if shape.tag == 'mask':  # runs of 0 and 1 in turn, row by row, inside its own box
        left, top, width, height = map(int, numbers('left', 'top', 'width', 'height'))
        runs = list(map(int, numbers('rle')))
        patch = np.repeat(np.arange(len(runs)) % 2, runs).reshape(height, width)
        return Instance(name, *shapes.from_patch(patch, left, top, size or (0, 0)))
    if shape.tag == 'ellipse':
        x, y, across, down = numbers('cx', 'cy', 'rx', 'ry')
        polygon = shapes.ellipse([x - across, y - down, x + across, y + down], degrees)
    else:
        polygon = numbers('points')
    return Instance(name, shapes.bounds([polygon]), [polygon])
