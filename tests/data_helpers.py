"""Writes and reads small datasets of a user's own."""

import numpy as np
from PIL import Image

from lct_mm import InputError
from lct_mm.datasets.custom.faults import check
from lct_mm.datasets.custom.reading import list_dataset, open_dataset
from lct_mm.datasets.custom.split_file import SplitFile
from lct_mm.datasets.formats.file_tree import FileTree


def picture(path, size=(40, 30)):
    """A different image for each path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(list(str(path).encode())).integers(256, size=(*size[::-1], 3))
    Image.fromarray(noise.astype(np.uint8)).save(path, 'PNG' if path.suffix == '.png' else 'JPEG')


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def opened(root, formats, labels=None, classes=None, splits=None, record=None, as_masks=False):
    """As `new` reads it. A ``record`` is kept up to date."""
    listing = list_dataset(FileTree(root, labels, splits), formats, as_masks)
    split_file = SplitFile.read(record or root / 'no record')
    contents = open_dataset(listing, split_file, classes)
    for question in contents.annotations.questions:
        raise InputError(question)
    if record:
        split_file.save()
    return contents


def read(root, formats=('coco', 'voc'), **options):
    check(annotations := opened(root, formats, **options).annotations)
    return annotations


def names(annotations, split):
    return sorted(item.image.name for item in annotations.of(split))
