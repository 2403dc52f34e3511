"""CVAT's own XML, for images or for the frames of a video."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from ...errors import MALFORMED, as_input_error
from . import shapes
from .annotations import (
    MISSING,
    NO_AREA,
    ROTATED,
    Annotations,
    Instance,
    Sample,
    number,
    stated_name,
    stated_size,
)
from .file_tree import FileTree
from .split_names import split_name

WITH_AREA = ('box', 'polygon', 'ellipse', 'mask')
WITHOUT_AREA = ('polyline', 'points', 'cuboid', 'skeleton')


def read(tree: FileTree) -> Annotations:
    annotations, names = Annotations(), []
    for path, root in tree.xml_files('annotations'):
        with as_input_error(MALFORMED, f'{path} is not complete CVAT XML', 'Export it again.'):
            for entry in [*root.findall('image'), *_frames(root)]:
                _add_image(entry, path, tree, annotations)
        names += [
            stated_name(label.findtext('name'), path)
            for label in root.findall('meta/*/labels/label')
            if label.findtext('type') not in ('tag', *WITHOUT_AREA)
        ]
    annotations.check_labelled_once()
    annotations.add_unlabelled(tree.images)
    annotations.classes = list(dict.fromkeys(names)) or None
    return annotations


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


def _add_image(entry: Element, path: Path, tree: FileTree, annotations: Annotations) -> None:
    name, subset = entry.attrib['name'], entry.get('subset', '')
    split = named.split if (named := split_name(subset)) else tree.split_of(path, by_name=True)
    if not (image := tree.index.find_name(f'{subset}/{name}', path, split)):
        annotations.add_faulty(
            MISSING, f'{name} ({path.name})', tree.split_of_missing(path, name, split)
        )
        return
    item = Sample(image, path, split, stated_size(entry.get('height'), entry.get('width'), path))
    annotations.items.append(item)
    for shape in sorted(entry, key=lambda each: int(each.get('z_order', 0))):
        where = f'{shape.get("label")} in {image.name}'
        if shape.tag in WITHOUT_AREA:
            annotations.findings[NO_AREA].append(where)
        elif shape.tag in WITH_AREA:
            item.instances.append(_instance(shape, item, path))
            if shape.tag == 'box' and number(shape.get('rotation', 0), path) % 360:
                annotations.findings[ROTATED].append(where)


def _instance(shape: Element, item: Sample, path: Path) -> Instance:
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
        box, outline = shapes.from_patch(patch, left, top, item.size or (0, 0))
        return Instance(name, box, outline=outline)
    if shape.tag == 'ellipse':
        x, y, across, down = numbers('cx', 'cy', 'rx', 'ry')
        polygon = shapes.ellipse([x - across, y - down, x + across, y + down], degrees)
    else:
        polygon = numbers('points')
    return Instance(name, shapes.bounds([polygon]), outline=[polygon])
