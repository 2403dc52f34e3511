"""Measures `train --unlabelled` beside the labels alone, for LcT-Tiny and MobileNetV3-Large.

    python benchmarks/unlabelled.py FOLDER...

Each FOLDER holds one folder of photos for each class. It is divided at random into 40 labelled
photos a class, 400 validation photos, and up to 1,500 photos whose labels are dropped. Every run
takes about the same number of steps. Scores are kept in the output folder, so the script can be
stopped and run again.
"""

import argparse
import json
import math
import random
import shutil
import statistics
import time
from itertools import product
from pathlib import Path
from typing import Any

from PIL import Image

import lct_mm
from lct_mm.apis.new import new_config
from lct_mm.apis.train import TrainResult
from lct_mm.datasets.images import images_under

LABELS_PER_CLASS = 40
VALIDATION_PHOTOS = 400
UNLABELLED_PHOTOS = 1500
LONG_SIDE = 256
BATCH_SIZE = 32
BACKBONES = {'lct_tiny': None, 'mobilenetv3': 'timm:mobilenetv3_large_100'}


def save_small(photo: Path, target: Path) -> None:
    """Save a copy that is quick to decode."""
    with Image.open(photo) as image:
        image.thumbnail((LONG_SIDE, LONG_SIDE))
        image.convert('RGB').save(target, quality=90)


def divide(source: Path, folder: Path) -> None:
    """Copy the photos into ``folder``: labelled/train, labelled/val and unlabelled."""
    photos = images_under(source)
    random.Random(0).shuffle(photos)
    train = []
    for class_folder in sorted({photo.parent for photo in photos}):
        train += [photo for photo in photos if photo.parent == class_folder][:LABELS_PER_CLASS]
    others = [photo for photo in photos if photo not in set(train)]
    random.Random(1).shuffle(others)  # the first of them are mostly of the large classes
    for split, chosen in dict(train=train, val=others[:VALIDATION_PHOTOS]).items():
        for photo in chosen:
            target = folder / 'labelled' / split / photo.parent.name
            target.mkdir(parents=True, exist_ok=True)
            save_small(photo, target / f'{photo.stem}.jpg')
    (folder / 'unlabelled').mkdir()
    for number, photo in enumerate(others[VALIDATION_PHOTOS:][:UNLABELLED_PHOTOS]):
        save_small(photo, folder / f'unlabelled/{number}.jpg')


def run(
    folder: Path, backbone: str, photos: Path | None, seed: int, args: argparse.Namespace
) -> dict[str, float]:
    """Train once, and return the last checkpoint's top-1 and the CPU minutes."""
    images = len(images_under(folder / 'labelled/train'))
    if photos:
        images += len(images_under(photos))
    epochs = math.ceil(args.steps / (images // BATCH_SIZE))
    settings: dict[str, Any] = {'randomness.seed': seed, 'train_cfg.val_interval': epochs}
    settings['default_hooks.checkpoint.interval'] = epochs
    for split in ('train', 'val'):  # all the work is then this process's
        settings[f'{split}_dataloader.num_workers'] = 0
    work_dir = folder / 'run'
    shutil.rmtree(work_dir, ignore_errors=True)
    started = time.process_time()
    result = lct_mm.train(
        folder / 'config.py',
        work_dir=work_dir,
        backbone=BACKBONES[backbone],
        keep_optimizer=bool(BACKBONES[backbone]),
        unlabelled=photos,
        epochs=epochs,
        lr=args.lr,
        cfg_options=settings,
    )
    assert isinstance(result, TrainResult)
    return dict(top1=result.scores[result.metric], minutes=(time.process_time() - started) / 60)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument('folders', nargs='+', type=Path)
    parser.add_argument('--backbones', nargs='+', choices=BACKBONES, default=list(BACKBONES))
    parser.add_argument(
        '--modes', nargs='+', choices=('alone', 'taught'), default=['alone', 'taught']
    )
    parser.add_argument('--seeds', nargs='+', type=int, default=[0, 1, 2])
    parser.add_argument('--steps', type=int, default=400)
    parser.add_argument('--image-size', type=int, default=96)
    parser.add_argument('--lr', type=float, help='in place of the default')
    parser.add_argument('--photos', type=Path, help="in place of the set's own unlabelled photos")
    parser.add_argument('--out-dir', type=Path, default='work_dirs/unlabelled')
    args = parser.parse_args()
    for source, backbone, mode in product(args.folders, args.backbones, args.modes):
        folder = args.out_dir / source.name
        if not (folder / 'config.py').exists():
            shutil.rmtree(folder, ignore_errors=True)
            divide(source, folder)
            new_config(
                'lct_tiny_imagenet',
                folder / 'labelled',
                folder / 'config.py',
                image_size=args.image_size,
            )
        photos = (args.photos or folder / 'unlabelled') if mode == 'taught' else None
        name = f'{backbone} {photos.name if photos else "alone"} lr {args.lr} steps {args.steps}'
        results = []
        for seed in args.seeds:
            path = folder / f'{name} seed {seed}.json'
            if not path.exists():
                path.write_text(json.dumps(run(folder, backbone, photos, seed, args)))
            results.append(json.loads(path.read_text()))
        scores = [round(result['top1'], 1) for result in results]
        minutes = statistics.median(result['minutes'] for result in results)
        mean = statistics.fmean(result['top1'] for result in results)
        print(f'{source.name}, {name}: {mean:.1f} {scores}, {minutes:.1f} min', flush=True)


if __name__ == '__main__':
    main()
