"""What the scripts that write each format's archive have in common."""

import os
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

from mmengine.hooks import ParamSchedulerHook

from lct_mm.cli import main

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


def write_base_config(task):
    base, parts = MODELS[task]
    Path(f'{task}_base.py').write_text(
        f"_base_ = __import__('lct_mm').config({base!r})\nmodel = dict({BACKBONE}, {parts})\n"
        'train_dataloader = val_dataloader = test_dataloader = dict(num_workers=0)\n'
    )


def write_runs(task):
    """Write a finished run, and a run that was interrupted after its first epoch."""
    train = f'train {task}.py --data-root data/{task} --batch-size 2 --image-size 96 --lr 0.02'
    keep = '--cfg-options default_hooks.checkpoint.max_keep_ckpts=1'
    run(f'{train} --epochs 8 --work-dir {task}_finished {keep}')
    with mock.patch.object(ParamSchedulerHook, 'before_train_epoch', interrupt_second_epoch):
        try:
            run(f'{train} --epochs 2 --work-dir {task}_unfinished {keep}')
        except SystemExit as stop:
            assert stop.code == 130


def interrupt_second_epoch(_hook, runner):
    if runner.epoch == 1:
        raise KeyboardInterrupt


def is_kept(path):
    """Logs describe the machine, and pictures are large."""
    picture = path.suffix in ('.jpg', '.png') and path.parts[0] not in ('data', 'photos')
    return path.is_file() and path.suffix != '.log' and (not picture or 'masks' in path.parts)


def write_archive(name, write_files):
    """Call ``write_files`` in an empty folder, and pack the result beside this script."""
    archive_path = Path(__file__).resolve().with_name(name)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_files()
        with tarfile.open(archive_path, 'w:xz') as archive:
            for path in filter(is_kept, sorted(Path().rglob('*'))):
                archive.add(path)
