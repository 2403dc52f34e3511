"""Writes ``files.tar.xz``: what users stored with format 1. Run it with that release installed.

git worktree add ../format_1 12d4b2a
PYTHONPATH=../format_1 python tests/format_1/make_archive.py
"""

import os
import shutil
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from lct_mm.datasets.shape_sets import write_class_folders, write_coco
from mmengine.hooks import ParamSchedulerHook
from PIL import Image

import lct_mm
from lct_mm.cli import main

ARCHIVE = Path(__file__).resolve().with_name('files.tar.xz')
BACKBONE = """backbone=dict(arch=dict(
    _delete_=True, stem_channels=(4, 4, 4, 4), channels=(4, 8, 8, 8), depths=(1, 1, 1, 1),
    num_heads=(1, 1, 1, 1), downsample_ratio=1))"""
MODELS = dict(
    cls=('lct_tiny_imagenet', 'neck=dict(in_channels=8, out_channels=8), head=dict(in_channels=8)'),
    det=(
        'ssdlite_lct_tiny_coco',
        'neck=dict(in_channels=(4, 8, 8, 8), out_channels=(4, 8, 8, 8, 8, 8)), '
        'bbox_head=dict(in_channels=(4, 8, 8, 8, 8, 8)), test_cfg=dict(nms_pre=20, max_per_img=5)',
    ),
    seg=(
        'deeplabv3_lct_tiny_vocaug',
        'decode_head=dict(in_channels=8, channels=8), '
        'auxiliary_head=dict(in_channels=8, channels=4)',
    ),
)


def run(command):
    main(command.split())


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


def interrupt_second_epoch(_hook, runner):
    if runner.epoch == 1:
        raise KeyboardInterrupt


def write_task(task, base, parts):
    Path(f'{task}_base.py').write_text(
        f"_base_ = __import__('lct_mm').config({base!r})\nmodel = dict({BACKBONE}, {parts})\n"
        'train_dataloader = val_dataloader = test_dataloader = dict(num_workers=0)\n'
    )
    run(f'new {task}_base.py --data data/{task} -o {task}.py')
    train = f'train {task}.py --data-root data/{task} --batch-size 2 --image-size 96 --lr 0.02'
    keep = '--cfg-options default_hooks.checkpoint.max_keep_ckpts=1'
    run(f'{train} --epochs 8 --work-dir {task}_finished {keep}')
    with mock.patch.object(ParamSchedulerHook, 'before_train_epoch', interrupt_second_epoch):
        try:
            run(f'{train} --epochs 2 --work-dir {task}_unfinished {keep}')
        except SystemExit as stop:
            assert stop.code == 130
    (best,) = Path(f'{task}_finished').glob('best_*')
    lct_mm.strip_checkpoint(best, f'{task}_stripped.pth')
    model = f'{task}_finished/{task}.py {best}'
    run(f'predict {model} photos --score-thr 0 --out-dir {task}_predictions')


def write_all():
    write_data()
    shutil.copytree('data/det/val2017', 'photos')
    for task, (base, parts) in MODELS.items():
        write_task(task, base, parts)
    run('adapt mmdet::retinanet/retinanet_r18_fpn_1x_coco.py --backbone lct_tiny -o adapted.py')
    run('compare cls.py --data-root data/cls --seeds 0 1 --epochs 1 --out-dir comparison')


def is_kept(path):
    """Logs describe the machine, and pictures are large."""
    picture = path.suffix in ('.jpg', '.png') and path.parts[0] not in ('data', 'photos')
    return path.is_file() and path.suffix != '.log' and (not picture or 'masks' in path.parts)


if __name__ == '__main__':
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_all()
        with tarfile.open(ARCHIVE, 'w:xz') as archive:
            for path in filter(is_kept, sorted(Path().rglob('*'))):
                archive.add(path)
