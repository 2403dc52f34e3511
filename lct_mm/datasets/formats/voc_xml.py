"""Reads PASCAL VOC's XML, one file for each image, as VOC, labelImg, CVAT and Roboflow write it."""

from pathlib import Path
from xml.etree.ElementTree import Element

from . import shapes
from .class_lists import read_class_list
from .file_tree import FileTree
from .findings import Finding, FindingKind
from .image_index import ImageIndex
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

EDGES = ('xmin', 'ymin', 'xmax', 'ymax')


def read(files: FileTree, _: ReadOptions) -> LabelRecords:
    """Yield the sample and findings of every VOC XML file, then the class list if there is one."""
    if not files.label_files('.xml'):
        return
    photos = (image for image in files.images if not image.parent.name.startswith('Segmentation'))
    index = ImageIndex(files.root, photos)
    has_labels = False
    for path, root in files.xml_files('annotation'):
        has_labels = True
        stated = (root.findtext('filename') or '').strip()
        if not (image := index.find_for_label_file(path, stated)):
            yield files.missing_image(stated, path)
            continue
        instances = []
        for entry in root.findall('object'):
            instance = _parse_object(entry, path)
            rotation = entry.findtext("attributes/attribute[name='rotation']/value")  # CVAT's
            if (degrees := parse_number(rotation or 0, path)) % 360:
                instance = instance._replace(
                    box=shapes.bounds([shapes.rectangle(instance.box, degrees)])
                )
                yield Finding(FindingKind.ROTATED, path.name, instance.name)
            instances.append(instance)
        size = parse_size(root.findtext('size/height'), root.findtext('size/width'), path)
        yield Sample(image, path, tuple(instances), size)
    if has_labels and (listed := read_class_list(files, by_position=False)):
        names = [name for name in listed.names if name.strip('_') != 'background']
        yield ClassList(names, listed.source)


def _parse_object(entry: Element, path: Path) -> Instance:
    """Return an ``<object>`` element as an instance. A difficult object is marked as ignored."""
    name = parse_class_name(entry.findtext('name'), path)
    box = [parse_number(entry.findtext(f'bndbox/{edge}'), path) for edge in EDGES]
    # Roboflow writes a polygon as the elements x1, y1, x2, y2 and so on.
    corners = [
        parse_number(coordinate.text, path)
        for coordinate in entry.findall('polygon/*')
        if coordinate.tag[0] in 'xy'
    ]
    difficult = (entry.findtext('difficult') or '').strip().lower() in ('1', '1.0', 'true')
    return Instance(name, box, [corners] if len(corners) >= 6 else None, difficult)
