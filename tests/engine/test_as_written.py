"""Someone else's config runs as in its library, and importing us changes nothing else."""

import json
import multiprocessing
import runpy
import sqlite3
import sys

import numpy as np
import pytest
import torch
from helpers import python
from mmengine.registry import DATASETS, init_default_scope
from PIL import Image

from lct_mm import InputError
from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.common.devices import check_device
from lct_mm.common.files import lock_work_dir
from lct_mm.configuration.reading import read_config
from lct_mm.configuration.shipped import library_configs
from lct_mm.datasets.synthetic.layouts import write_class_folders, write_coco
from lct_mm.engine.launch import check_launcher

SHORT = """
randomness = dict(seed=3)
default_hooks = dict(logger=dict(interval=1))
log_processor = dict(window_size=1)
"""

STOCK_CONFIGS = dict(
    mmdet="""
_base_ = 'mmdet::ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py'
model = dict(
    backbone=dict(widen_factor=0.25),
    neck=dict(in_channels=(24, 1280), out_channels=(24, 1280, 512, 256, 256, 128)),
    bbox_head=dict(num_classes=3, in_channels=(24, 1280, 512, 256, 256, 128)),
)
data = dict(data_root=ROOT, metainfo=dict(classes=('circle', 'square', 'triangle')))
train_dataloader = dict(batch_size=2, num_workers=3, dataset=dict(times=1, dataset=data))
val_dataloader = dict(batch_size=2, dataset=data)
val_evaluator = dict(ann_file=ROOT + '/annotations/instances_val2017.json')
train_cfg = dict(max_epochs=1, val_interval=1)
del data
""",
    mmpretrain="""
_base_ = 'mmpretrain::resnet/resnet18_8xb32_in1k.py'
model = dict(
    backbone=dict(stem_channels=8, base_channels=8),
    head=dict(num_classes=3, in_channels=64, topk=(1,), loss=dict(use_soft=True)),
    train_cfg=dict(augments=dict(type='Mixup', alpha=0.8)),
)
data_preprocessor = dict(num_classes=3)
def folders(split, pipeline):
    return dict(_delete_=True, type='CustomDataset', data_root=f'{ROOT}/{split}', pipeline=pipeline)
train_dataloader = dict(batch_size=3, num_workers=0, persistent_workers=False)
train_dataloader['dataset'] = folders('train', _base_.train_pipeline)
val_dataloader = dict(num_workers=1, dataset=folders('val', _base_.test_pipeline))
val_evaluator = dict(topk=(1,))
optim_wrapper = dict(optimizer=dict(_delete_=True, type='AdamW', lr=1e-3), accumulative_counts=2)
auto_scale_lr = dict(enable=True)
param_scheduler = [dict(type='LinearLR', start_factor=0.1, by_epoch=False, end=500)]
custom_hooks = [dict(type='EMAHook', momentum=1e-3, update_buffers=True)]
train_cfg = dict(max_epochs=1)
""",
)


def losses(work_dir):
    (log,) = work_dir.glob('*/vis_data/scalars.json')
    rows = map(json.loads, log.read_text().splitlines())
    return [(row['loss'], row['lr']) for row in rows if 'loss' in row]


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU's kernels are not deterministic")
@pytest.mark.parametrize('library', STOCK_CONFIGS)
def test_a_stock_config_matches_its_librarys_train_script(library, cli, tmp_path, monkeypatch):
    write = write_coco if library == 'mmdet' else write_class_folders
    write(tmp_path / 'data', train=6 if library == 'mmdet' else 12, val=3)
    config = tmp_path / 'stock.py'
    config.write_text(f'ROOT = {str(tmp_path / "data")!r}{STOCK_CONFIGS[library]}{SHORT}')
    assert 'in fp32' in cli('train', config, '--work-dir', tmp_path / 'ours').ok().out

    script = library_configs()[library].with_name('tools') / 'train.py'
    monkeypatch.setattr(sys, 'argv', ['', str(config), '--work-dir', str(tmp_path / 'theirs')])
    monkeypatch.setenv('LOCAL_RANK', '0')
    runpy.run_path(str(script), run_name='__main__')
    assert len(losses(tmp_path / 'ours')) >= 3
    assert losses(tmp_path / 'ours') == losses(tmp_path / 'theirs')
    ours, theirs = (read_checkpoint(tmp_path / name / 'epoch_1.pth') for name in ('ours', 'theirs'))
    torch.testing.assert_close(ours['state_dict'], theirs['state_dict'], rtol=0, atol=0)


def test_the_saved_config_says_what_ran(first_run):
    saved = read_config(path := first_run[0].work / 'my.py')
    assert (saved.precision, saved.fast_training, saved.short_run_corrections) == (
        'auto',
        True,
        True,
    )
    assert saved.train_dataloader.dataset.pipeline[0].imdecode_backend == 'lct_mm'
    assert path.read_text().splitlines()[1].endswith((' in bf16.', ' in fp32.'))


def test_a_config_from_new_reads_transparent_images_without_our_runner(cli, tmp_path):
    write_class_folders(tmp_path / 'data', train=6, val=3)
    for index, path in enumerate(list((tmp_path / 'data').rglob('*.jpg'))):
        pixels = np.zeros((64, 64, 4), np.uint8)
        pixels[5 * index : 5 * index + 12, 24:40, 3] = 255  # a black bar on nothing
        Image.fromarray(pixels).save(path.with_suffix('.png'))
        path.unlink()
    cli('new', 'lct_tiny_imagenet', '--data', tmp_path / 'data', '-o', tmp_path / 'my.py').ok()
    init_default_scope('mmpretrain')
    dataset = DATASETS.build(read_config(tmp_path / 'my.py').val_dataloader.dataset)
    assert dataset[0]['inputs'].max() == 255


def test_importing_changes_no_variable_and_no_metric():
    result = python("""
import os, cv2  # OpenCV sets variables of its own
before = dict(os.environ)
import lct_mm
assert dict(os.environ) == before
from mmdet.evaluation import CocoMetric
from pycocotools.cocoeval import COCOeval
for method in (CocoMetric.compute_metrics, COCOeval.summarize):
    assert 'lct_mm' not in method.__code__.co_filename
""")
    assert result.returncode == 0, result.stderr


def test_spawned_workers_train_on_a_coco_dataset(project):
    usual = multiprocessing.get_start_method()
    multiprocessing.set_start_method('spawn', force=True)
    try:
        project.train('--epochs', 1, options=['train_dataloader.num_workers=1']).ok()
        assert multiprocessing.get_start_method() == 'spawn'
    finally:
        multiprocessing.set_start_method(usual, force=True)


def test_each_process_gets_its_own_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, 'device_count', lambda: 4)
    monkeypatch.setattr(torch, 'zeros', lambda _, device: type('', (), dict(device=device)))
    for name, value in dict(LOCAL_RANK='2', RANK='2', WORLD_SIZE='4').items():
        monkeypatch.setenv(name, value)
    assert check_device('cuda') == 'cuda:2'
    with pytest.raises(InputError, match='every process on one GPU'):
        check_launcher('pytorch', 'cuda:1')


def test_timms_activations_survive_syncbn(project_of, monkeypatch):
    pytest.importorskip('timm')
    from mmengine.runner import runner as mmengine_runner

    from lct_mm.engine.portable_runner import PortableRunner
    from lct_mm.models import LcTTimmBackbone

    runner = PortableRunner(
        torch.nn.Identity(), str(project_of('cls').work), cfg=dict(sync_bn='torch')
    )
    runner._distributed = True
    monkeypatch.setenv('LOCAL_RANK', '0')
    monkeypatch.setattr(mmengine_runner, 'MMDistributedDataParallel', lambda module, **_: module)
    backbone, image = LcTTimmBackbone('mobilenetv2_035', (2,)).eval(), torch.randn(1, 3, 32, 32)
    expected = backbone(image)
    converted = runner.wrap_model(None, backbone).cpu().eval()
    assert any(isinstance(module, torch.nn.SyncBatchNorm) for module in converted.modules())
    torch.testing.assert_close(converted(image), expected)


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, 'conv'), reason='needs a recent PyTorch')
def test_tf32_is_turned_off_under_both_of_pytorchs_interfaces():
    result = python("""
import torch
from lct_mm.common.devices import full_fp32
torch.set_float32_matmul_precision('high')
with full_fp32('cuda'):
    assert torch.backends.cuda.matmul.fp32_precision == 'ieee'
    assert torch.backends.cudnn.conv.fp32_precision == 'ieee'
assert torch.get_float32_matmul_precision() == 'high' and torch.backends.cudnn.allow_tf32
torch.backends.fp32_precision = 'ieee'
with full_fp32('cuda'):
    pass
""")
    assert result.returncode == 0, result.stderr


def test_a_file_system_without_locks_can_train(tmp_path, monkeypatch):
    def refuse(*args, **kwargs):
        raise sqlite3.OperationalError('disk I/O error')

    monkeypatch.setattr(sqlite3, 'connect', refuse)
    with pytest.warns(UserWarning, match='cannot be locked'), lock_work_dir(tmp_path):
        pass


def test_a_changed_validation_set_resets_the_best_checkpoint(project_of):
    project = project_of('cls')
    project.train(options=['optim_wrapper.optimizer.lr=1e-12']).ok()
    image = next(project.data.glob('val/circle/*'))
    (former,) = project.work.glob('best_*')
    image.rename(project.data / 'val/square' / f'relabelled{image.suffix}')
    assert 'best checkpoint is chosen anew' in project.train('--resume').ok().out
    assert (project.work / f'outdated_{former.name}').exists()
    assert [path.name for path in project.work.glob('best_*')] == ['best_accuracy_top1_epoch_2.pth']
