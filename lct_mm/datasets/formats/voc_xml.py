"""PASCAL VOC's XML, one file an image, as VOC, labelImg, CVAT and Roboflow write it."""

from pathlib import Path
from xml.etree.ElementTree import Element

from . import shapes
from .class_lists import read_class_list
from .file_tree import FileTree
from .findings import Finding, Kind
from .image_index import ImageIndex
from .options import ReadOptions
from .records import ClassList, Instance, Reading, Sample, number, stated_name, stated_size

EDGES = ('xmin', 'ymin', 'xmax', 'ymax')


def read(files: FileTree, _: ReadOptions) -> Reading:
    if not files.labels('.xml'):
        return
    photos = (image for image in files.images if not image.parent.name.startswith('Segmentation'))
    index, has_labels = ImageIndex(files.root, photos), False
    for path, root in files.xml_files('annotation'):
        stated, has_labels = (root.findtext('filename') or '').strip(), True
        if not (image := index.find_namesake(path, stated)):
            yield files.missing(stated, path)
            continue
        instances = []
        for entry in root.findall('object'):
            instance = _instance(entry, path)
            rotation = entry.findtext("attributes/attribute[name='rotation']/value")  # CVAT's
            if (degrees := number(rotation or 0, path)) % 360:
                instance = instance._replace(
                    box=shapes.bounds([shapes.rectangle(instance.box, degrees)])
                )
                yield Finding(Kind.ROTATED, path.name, instance.name)
            instances.append(instance)
        size = stated_size(root.findtext('size/height'), root.findtext('size/width'), path)
        yield Sample(image, path, tuple(instances), size)
    if has_labels and (listed := read_class_list(files, by_position=False)):
        names = [name for name in listed.names if name.strip('_') != 'background']
        yield ClassList(names, listed.source)


def _instance(entry: Element, path: Path) -> Instance:
    name = stated_name(entry.findtext('name'), path)
    box = [number(entry.findtext(f'bndbox/{edge}'), path) for edge in EDGES]
    # Roboflow's polygons have x1, y1, x2...
    corners = [number(e.text, path) for e in entry.findall('polygon/*') if e.tag[0] in 'xy']
    difficult = (entry.findtext('difficult') or '').strip().lower() in ('1', '1.0', 'true')
    return Instance(name, box, [corners] if len(corners) >= 6 else None, difficult)
