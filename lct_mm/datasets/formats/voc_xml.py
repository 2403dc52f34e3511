"""PASCAL VOC's XML, one file an image, as VOC, labelImg, CVAT and Roboflow write it."""

import os
from pathlib import Path
from xml.etree import ElementTree

from ...errors import InputError, as_input_error
from .annotations import MISSING, UNLABELLED, Annotations, Instance, Sample, class_name, number
from .class_lists import class_list
from .file_tree import FileTree, ImageIndex, upright_size

EDGES = ('xmin', 'ymin', 'xmax', 'ymax')


def read(tree: FileTree) -> Annotations:
    annotations, index = Annotations(), ImageIndex(tree, _photos(tree))
    sources: dict[Path, Path] = {}
    for path in tree.labels('.xml'):
        with as_input_error(
            (ElementTree.ParseError, ValueError, LookupError),
            f'{path} is not XML',
            'Export it again, or choose others with --labels.',
        ):
            root = ElementTree.parse(path).getroot()
        if root.tag != 'annotation':
            continue
        split = tree.split_of(path)
        stated, suffix = os.path.splitext((root.findtext('filename') or '').strip())  # noqa: PTH122
        # The file's own name comes first, since renaming a pair leaves the stated one behind.
        image = index.find('/'.join([*tree.parts(path)[:-1], path.stem]), suffix, path, split)
        if not (image := image or index.find(stated, suffix, path, split)):
            annotations.findings[MISSING].append(f'{stated or path.stem}{suffix} ({path.name})')
            continue
        if (other := sources.setdefault(image, path)) != path:
            raise InputError(f'{other} and {path} both label {image.name}. Choose with --labels.')
        height, width = (
            round(number(root.findtext(f'size/{side}') or 0, path)) for side in ('height', 'width')
        )
        size = (height, width) if height and width else upright_size(image)
        annotations.items.append(item := Sample(image, split or tree.split_of(image), size))
        for entry in root.findall('object'):
            if not (name := class_name(entry.findtext('name') or '')):
                raise InputError(f'{path} has an object without a name. Give it its class.')
            box = [number(entry.findtext(f'bndbox/{edge}'), path) for edge in EDGES]
            difficult = (entry.findtext('difficult') or '').strip().lower() in ('1', '1.0', 'true')
            annotations.add_box(item, Instance(name, box, difficult), path)
    if annotations.items:
        annotations.findings[UNLABELLED] += [
            each.name for each in index.splits if each not in sources
        ]
        names = class_list(tree)[0]
        annotations.classes = names and [name for name in names if name != 'background']
    return annotations


def _photos(tree: FileTree) -> list[Path]:
    return [each for each in tree.images if not each.parent.name.startswith('Segmentation')]
