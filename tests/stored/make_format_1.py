"""Writes ``format_1.tar.xz``: what users stored with format 1. Run it with that release.

git worktree add ../format_1 12d4b2a
PYTHONPATH=../format_1 python tests/stored/make_format_1.py
"""

import shutil
from pathlib import Path

import numpy as np
from archiving import MODELS, run, write_archive, write_base_config, write_runs
from lct_mm.datasets.shape_sets import write_class_folders, write_coco
from PIL import Image

import lct_mm


def write_data():
    write_class_folders(Path('data/cls'), train=12, val=6)
    write_coco(Path('data/det'), train=6, val=3)
    for index, source in enumerate(sorted(Path('data/det').glob('*/*.jpg'))):
        split = Path('data/seg', source.parent.name[:-4])
        for folder in ('images', 'masks'):
            (split / folder).mkdir(parents=True, exist_ok=True)
        image = Image.open(source).resize((96, 96))
        image.save(split / f'images/{index}.jpg')
        Image.fromarray(np.asarray(image).argmax(2).astype(np.uint8)).save(
            split / f'masks/{index}.png'
        )


def write_task(task):
    write_base_config(task)
    run(f'new {task}_base.py --data data/{task} -o {task}.py')
    write_runs(task)
    (best,) = Path(f'{task}_finished').glob('best_*')
    lct_mm.strip_checkpoint(best, f'{task}_stripped.pth')
    model = f'{task}_finished/{task}.py {best}'
    run(f'predict {model} photos --score-thr 0 --out-dir {task}_predictions')


def write_all():
    write_data()
    shutil.copytree('data/det/val2017', 'photos')
    for task in MODELS:
        write_task(task)
    run('adapt mmdet::retinanet/retinanet_r18_fpn_1x_coco.py --backbone lct_tiny -o adapted.py')
    run('compare cls.py --data-root data/cls --seeds 0 1 --epochs 1 --out-dir comparison')


if __name__ == '__main__':
    write_archive('format_1.tar.xz', write_all)
