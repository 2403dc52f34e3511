"""PASCAL VOC's XML, one file an image, as VOC, labelImg, CVAT and Roboflow write it."""

import os
from pathlib import Path
from xml.etree import ElementTree

from ...errors import InputError, blame
from .class_lists import class_list
from .listing import MISSING, UNLABELLED, Instance, Item, Listing, class_name, number
from .tree import ImageIndex, Tree, upright_size

EDGES = ('xmin', 'ymin', 'xmax', 'ymax')


def read(tree: Tree) -> Listing:
    listing, index = Listing(), ImageIndex(tree, _photos(tree))
    sources: dict[Path, Path] = {}
    for path in tree.labels('.xml'):
        with blame(f'{path} is not XML', 'Export it again, or choose others with --labels.'):
            root = ElementTree.parse(path).getroot()
        if root.tag != 'annotation':
            continue
        split = tree.split_of(path)
        stated, suffix = os.path.splitext((root.findtext('filename') or '').strip())  # noqa: PTH122
        # The file's own name comes first, since renaming a pair leaves the stated one behind.
        image = index.find('/'.join([*tree.parts(path)[:-1], path.stem]), suffix, path, split)
        if not (image := image or index.find(stated, suffix, path, split)):
            listing.findings[MISSING].append(f'{stated or path.stem}{suffix} ({path.name})')
            continue
        if (other := sources.setdefault(image, path)) != path:
            raise InputError(f'{other} and {path} both label {image.name}. Choose with --labels.')
        height, width = (
            round(number(root.findtext(f'size/{side}') or 0, path)) for side in ('height', 'width')
        )
        size = (height, width) if height and width else upright_size(image)
        listing.items.append(item := Item(image, split or tree.split_of(image), size))
        for entry in root.findall('object'):
            if not (name := class_name(entry.findtext('name') or '')):
                raise InputError(f'{path} has an object without a name. Give it its class.')
            box = [number(entry.findtext(f'bndbox/{edge}'), path) for edge in EDGES]
            difficult = (entry.findtext('difficult') or '').strip().lower() in ('1', '1.0', 'true')
            listing.add_box(item, Instance(name, box, difficult), path)
    if listing.items:
        listing.findings[UNLABELLED] += [each.name for each in index.splits if each not in sources]
        names = class_list(tree)[0]
        listing.classes = names and [name for name in names if name != 'background']
    return listing


def _photos(tree: Tree) -> list[Path]:
    return [each for each in tree.images if not each.parent.name.startswith('Segmentation')]
