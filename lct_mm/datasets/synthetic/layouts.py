"""Writes generated shapes in the layouts of ImageNet, COCO, VOC and SBD."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.io import savemat

from ..voc_aug import IMAGES, LISTS, MASKS
from .shapes import CLASSES, IMAGE_SIZE, draw_scene

#: The margin around a shape that is cropped for classification, as a fraction of its side.
MARGIN = 0.15


def write_class_folders(root: Path, train: int, val: int) -> None:
    """Write ``{train,val}/CLASS/*.jpg``, with ``train`` and ``val`` images of one shape each."""
    rng = np.random.default_rng(1)
    for split, count in (('train', train), ('val', val)):
        for name in CLASSES:
            (root / split / name).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            picture, (shape, *_) = draw_scene(rng)
            x, y, side, _ = shape['bbox']
            near, far = -MARGIN * side, (1 + MARGIN) * side
            path = root / split / CLASSES[shape['category_id'] - 1] / f'{index}.jpg'
            picture.crop((x + near, y + near, x + far, y + far)).save(path, quality=90)


def write_coco(root: Path, train: int, val: int) -> None:
    """Write a COCO 2017 layout under ``root``, with ``train`` and ``val`` generated images.

    The files are ``annotations/instances_{train,val}2017.json`` and ``{train,val}2017/*.jpg``.
    """
    rng = np.random.default_rng(0)
    (root / 'annotations').mkdir(parents=True, exist_ok=True)
    categories = [
        {'id': category_id, 'name': name} for category_id, name in enumerate(CLASSES, start=1)
    ]
    for split, ids in (('train2017', range(train)), ('val2017', range(train, train + val))):
        (root / split).mkdir(exist_ok=True)
        images: list[dict] = []
        annotations: list[dict] = []
        for image_id in ids:
            name = f'{image_id:012}.jpg'
            picture, shapes = draw_scene(rng)
            picture.save(root / split / name, quality=90)
            images.append(dict(id=image_id, file_name=name, width=IMAGE_SIZE, height=IMAGE_SIZE))
            for shape in shapes:
                annotations.append(dict(shape, id=len(annotations) + 1, image_id=image_id))
        content = dict(info={}, images=images, annotations=annotations, categories=categories)
        (root / 'annotations' / f'instances_{split}.json').write_text(json.dumps(content))


def write_voc_and_sbd(root: Path, train: int, val: int) -> None:
    """Write ``VOCdevkit`` and ``benchmark_RELEASE``, with ``train`` and ``val`` generated images.

    As in the real sets, VOC has masks for few of the training images, and SBD has masks for all
    images, VOC's validation images among them.
    """
    rng = np.random.default_rng(2)
    voc = root / 'VOCdevkit/VOC2012'
    sbd = root / 'benchmark_RELEASE/dataset'
    for folder in (voc / IMAGES, voc / MASKS, voc / LISTS, sbd / 'cls'):
        folder.mkdir(parents=True, exist_ok=True)
    ids = [f'2008_{index:06}' for index in range(train + val)]
    voc_train = ids[: train // 4]
    voc_val = ids[train:]
    for image_id in ids:
        picture, shapes = draw_scene(rng)
        picture.save(voc / IMAGES / f'{image_id}.jpg', quality=90)
        mask = Image.new('L', picture.size)
        for shape in shapes:
            ImageDraw.Draw(mask).polygon(shape['segmentation'][0], fill=shape['category_id'])
        content = {'GTcls': {'Segmentation': np.asarray(mask)}}
        savemat(sbd / 'cls' / f'{image_id}.mat', content, do_compression=True)
        if image_id in voc_train or image_id in voc_val:
            mask.save(voc / MASKS / f'{image_id}.png')
    for path, listed in (
        (voc / LISTS / 'train.txt', voc_train),
        (voc / LISTS / 'val.txt', voc_val),
        (sbd / 'train.txt', ids[::2]),
        (sbd / 'val.txt', ids[1::2]),
    ):
        path.write_text('\n'.join(listed) + '\n')
