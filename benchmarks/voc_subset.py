"""Copies the part of VOC2007 that docs/compare.md trains and scores on.

    python benchmarks/voc_subset.py VOC2007 OUT

OUT gets, in VOC's layout, 600 random photos of VOC's `train` list and 300 of its `val` list that
show an aeroplane, a car, a cat or a horse. Objects of other classes are removed from the labels.
"""

import argparse
import random
import shutil
from pathlib import Path
from xml.etree import ElementTree

CLASSES = ('aeroplane', 'car', 'cat', 'horse')
PHOTOS = dict(train=600, val=300)


def read_labels(path: Path) -> ElementTree.Element:
    """Return a photo's annotation, with the objects of our classes alone."""
    annotation = ElementTree.parse(path).getroot()
    for element in annotation.findall('object'):
        if element.findtext('name') not in CLASSES:
            annotation.remove(element)
    return annotation


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument('voc', type=Path)
    parser.add_argument('out', type=Path)
    args = parser.parse_args()
    for folder in ('JPEGImages', 'Annotations', 'ImageSets/Main'):
        (args.out / folder).mkdir(parents=True)
    for split, count in PHOTOS.items():
        split_list = f'ImageSets/Main/{split}.txt'
        names = (args.voc / split_list).read_text().split()
        labels = {name: read_labels(args.voc / f'Annotations/{name}.xml') for name in names}
        with_objects = [name for name in names if labels[name].find('object') is not None]
        chosen = sorted(random.Random(0).sample(with_objects, count))
        (args.out / split_list).write_text('\n'.join(chosen) + '\n')
        for name in chosen:
            shutil.copy(args.voc / f'JPEGImages/{name}.jpg', args.out / 'JPEGImages')
            ElementTree.ElementTree(labels[name]).write(args.out / f'Annotations/{name}.xml')


if __name__ == '__main__':
    main()
