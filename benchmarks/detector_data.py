"""Prepares the photos that the shipped detector is trained and scored on.

    python benchmarks/detector_data.py COCO VOC2007 OUT

COCO has COCO's layout. VOC2007 holds JPEGImages and Annotations. OUT gets links to the photos, and
four files of COCO JSON with COCO's 80 classes:

    train.json      COCO's training photos and VOC's, less all that follow and their look-alikes
    tuning.json     600 of COCO's training photos, to choose a recipe on
    coco_val.json   COCO's validation photos
    voc_test.json   1,000 of VOC's photos. Their "difficult" objects are ignored, as crowds are
"""

import argparse
import json
import random
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from photo_pool import ALIKE, edges, shrunk

from lct_mm.datasets.coco_seg import COCO_NAMES

TUNING_PHOTOS, VOC_TEST_PHOTOS = 600, 1000


def read_coco(folder: Path, split: str) -> tuple[list[dict], list[dict]]:
    """Return the photos, each with its ``objects``, and the categories."""
    content = json.loads((folder / f'annotations/instances_{split}.json').read_bytes())
    photos: dict[int, dict] = {
        image['id']: dict(image, file_name=f'coco/{split}/{image["file_name"]}', objects=[])
        for image in content['images']
    }
    for annotation in content['annotations']:
        photos[annotation['image_id']]['objects'].append(annotation)
    return list(photos.values()), content['categories']


def read_voc_photo(path: Path, category_ids: dict[str, int], for_scoring: bool) -> dict:
    root, objects = ElementTree.parse(path).getroot(), []
    for element in root.findall('object'):
        name = element.findtext('name', '')
        edge_names = ('xmin', 'ymin', 'xmax', 'ymax')
        left, top, right, bottom = (int(element.findtext(f'bndbox/{n}', '')) for n in edge_names)
        width, height = right - left + 1, bottom - top + 1  # VOC counts pixels from 1
        objects.append(
            dict(
                category_id=category_ids[COCO_NAMES.get(name, name)],
                bbox=[left - 1, top - 1, width, height],
                area=width * height,
                iscrowd=int(for_scoring and element.findtext('difficult') == '1'),
            )
        )
    size = {name: int(root.findtext(f'size/{name}', '')) for name in ('width', 'height')}
    return dict(size, file_name=f'voc/JPEGImages/{path.stem}.jpg', objects=objects)


def thumbnails(folder: Path, photos: list[dict]) -> np.ndarray:
    images = (shrunk(folder / photo['file_name'], 64) for photo in photos)
    return np.stack([edges(image) for image in images if image])


def write(path: Path, photos: list[dict], categories: list[dict]) -> None:
    images: list[dict] = []
    annotations: list[dict] = []
    for image_id, photo in enumerate(photos):
        images.append(dict({k: photo[k] for k in ('file_name', 'width', 'height')}, id=image_id))
        for annotation in photo['objects']:
            annotations.append(dict(annotation, id=len(annotations) + 1, image_id=image_id))
    path.write_text(json.dumps(dict(images=images, annotations=annotations, categories=categories)))
    print(f'{path}: {len(images):,} photos, {len(annotations):,} boxes')


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ('coco', 'voc', 'out'):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    args.out.mkdir(parents=True)
    (args.out / 'coco').symlink_to(args.coco.resolve())
    (args.out / 'voc').symlink_to(args.voc.resolve())

    coco, categories = read_coco(args.coco, 'train2017')
    category_ids = {category['name']: category['id'] for category in categories}
    coco.sort(key=lambda photo: photo['id'])
    voc = sorted((args.voc / 'Annotations').glob('*.xml'))
    random.Random(0).shuffle(coco)
    random.Random(0).shuffle(voc)
    scored = dict(
        tuning=coco[:TUNING_PHOTOS],
        coco_val=read_coco(args.coco, 'val2017')[0],
        voc_test=[read_voc_photo(path, category_ids, True) for path in voc[:VOC_TEST_PHOTOS]],
    )
    train = coco[TUNING_PHOTOS:]
    train += [read_voc_photo(path, category_ids, False) for path in voc[VOC_TEST_PHOTOS:]]

    held_out = thumbnails(args.out, [photo for photos in scored.values() for photo in photos])
    is_alike = (thumbnails(args.out, train) @ held_out.T).max(axis=1) > ALIKE
    print(f'Leaving out {is_alike.sum()} photos that resemble a scored one.')
    train = [photo for photo, alike in zip(train, is_alike, strict=True) if not alike]
    for name, photos in dict(scored, train=train).items():
        write(args.out / f'{name}.json', photos, categories)


if __name__ == '__main__':
    main()
