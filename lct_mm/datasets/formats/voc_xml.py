"""PASCAL VOC's XML, one file an image, as VOC, labelImg, CVAT and Roboflow write it."""

from pathlib import Path
from xml.etree.ElementTree import Element

from . import shapes
from .annotations import (
    MISSING,
    ROTATED,
    Annotations,
    Instance,
    Sample,
    number,
    stated_name,
    stated_size,
)
from .class_lists import class_list
from .file_tree import FileTree, ImageIndex

EDGES = ('xmin', 'ymin', 'xmax', 'ymax')


def read(tree: FileTree) -> Annotations:
    annotations = Annotations()
    if not tree.labels('.xml'):
        return annotations
    photos = [each for each in tree.images if not each.parent.name.startswith('Segmentation')]
    index = ImageIndex(tree, photos)
    for path, root in tree.xml_files('annotation'):
        stated = (root.findtext('filename') or '').strip()
        # The file's own name comes first, since renaming a pair leaves the stated one behind.
        image = index.find_namesake(path, Path(stated).suffix)
        if not (image := image or index.find_name(stated, path, tree.split_of(path))):
            annotations.add_faulty(
                MISSING, f'{stated or path.stem} ({path.name})', tree.split_of_missing(path)
            )
            continue
        size = stated_size(root.findtext('size/height'), root.findtext('size/width'), path)
        instances = [_instance(entry, path, annotations) for entry in root.findall('object')]
        annotations.items.append(Sample(image, path, size=size, instances=instances))
    if annotations.items:
        annotations.drop_copied_labels(tree.split_of)
        annotations.check_labelled_once()
        annotations.add_unlabelled(photos)
        names = class_list(tree)[0]
        annotations.classes = names and [n for n in names if n.strip('_') != 'background']
    return annotations


def _instance(entry: Element, path: Path, annotations: Annotations) -> Instance:
    name = stated_name(entry.findtext('name'), path)
    box = [number(entry.findtext(f'bndbox/{edge}'), path) for edge in EDGES]
    rotation = entry.findtext("attributes/attribute[name='rotation']/value")  # CVAT's
    if (degrees := number(rotation or 0, path)) % 360:
        box = shapes.bounds([shapes.rectangle(box, degrees)])
        annotations.findings[ROTATED].append(f'{name} in {path.name}')
    # Roboflow's polygons have x1, y1, x2...
    corners = [number(e.text, path) for e in entry.findall('polygon/*') if e.tag[0] in 'xy']
    difficult = (entry.findtext('difficult') or '').strip().lower() in ('1', '1.0', 'true')
    return Instance(name, box, difficult, [corners] if len(corners) >= 6 else None)
