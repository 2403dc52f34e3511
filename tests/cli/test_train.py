import subprocess
import sys
from pathlib import Path

import mmdet
import pytest
import torch
import torchvision
from helpers import MICRO, micro, printed_scores, randomize_weights
from mmengine import Config
from PIL import Image
from torch.testing import assert_close

from lct_mm import LcT
from lct_mm.checkpoints.io import read_checkpoint

STAND_STILL = ['train_cfg.max_epochs=1', 'optim_wrapper.optimizer.lr=0']


def test_the_console_shows_progress_and_the_log_file_the_rest(first_run):
    project, result = first_run
    log = next(project.work.glob('*/*.log')).read_text('utf-8')
    for detail in ('System environment', 'anchor_generator', 'paramwise', 'Average Precision'):
        assert detail in log
        assert detail not in result.out
    assert result.out.count('from scratch') == 1
    assert 'Epoch(train) [2][3/3]' in result.out
    assert 'coco/bbox_mAP ' in result.out
    # Of equal scores the latest is kept, so the number of these lines varies.
    assert len([line for line in result.out.splitlines() if 'so far' not in line]) < 25


def test_a_run_ends_with_its_best_checkpoint_its_curves_and_the_next_command(first_run):
    project, result = first_run
    assert f'{next(project.work.glob("best_*"))}, with coco/bbox_mAP 0.' in result.out
    assert f'lct-mm test {project.work}' in result.out
    assert (project.work / 'curves.png').read_bytes().startswith(b'\x89PNG')
    assert '\x1b' not in result.out


def test_a_terminal_gets_one_bar_in_place_of_the_lines(project, monkeypatch):
    monkeypatch.setenv('FORCE_COLOR', '1')
    monkeypatch.setenv('TERM', 'xterm')
    monkeypatch.setattr('rich._console', None)
    out = project.train().ok().out
    for shown in ('Training on', '100%', 'loss ', 'bbox_mAP 0.', 'The best checkpoint'):
        assert shown in out
    assert 'Epoch(' not in out
    assert 'Epoch(train)' in next(project.work.glob('*/*.log')).read_text('utf-8')


def test_the_dumped_config_describes_the_run(first_run):
    cfg = Config.fromfile(first_run[0].work / 'my.py')
    assert cfg.train_dataloader.dataset.data_root == str(first_run[0].data)
    assert cfg.default_hooks.checkpoint.type == 'CheckpointHook'


def test_the_dumped_config_follows_a_resumed_run_and_starts_no_resume_itself(trained):
    trained.train('--resume', trained.last, options=['train_cfg.max_epochs=3']).ok()
    cfg = Config.fromfile(trained.work / 'my.py')
    assert (cfg.train_cfg.max_epochs, cfg.resume, cfg.load_from) == (3, False, None)


def test_pretrained_is_no_resume_whatever_the_config_says(trained, project):
    out = project.train('--pretrained', trained.last, options=['resume=True']).ok().out
    assert 'Epoch(train) [1]' in out


def test_a_classifiers_checkpoint_fills_the_whole_backbone(project):
    backbone = {
        f'backbone.{key}': value for key, value in randomize_weights(micro()).state_dict().items()
    }
    torch.save(
        {'state_dict': {**backbone, 'head.fc.bias': torch.zeros(9)}}, path := project.root / 'a.pth'
    )
    options = [*STAND_STILL, 'model.backbone.norm_eval=True']
    out = project.train('--pretrained', path, options=options).ok().out
    assert 'Loaded the whole backbone' in out
    assert 'from scratch' not in out
    saved = read_checkpoint(project.work / 'epoch_1.pth')['state_dict']
    assert_close({key: saved[key] for key in backbone}, backbone, atol=0, rtol=0)


def test_a_detectors_checkpoint_brings_its_head_and_starts_a_new_count(trained, project):
    project.train('--pretrained', trained.last, '--resume', options=STAND_STILL).ok()
    given, saved = read_checkpoint(trained.last), read_checkpoint(project.work / 'epoch_1.pth')
    key = 'bbox_head.cls_convs.0.1.weight'
    assert torch.equal(saved['state_dict'][key], given['state_dict'][key])
    assert saved['meta']['iter'] == 3


def test_resuming_does_not_go_back_to_the_pretrained_weights(trained):
    gone = [
        'model.backbone.init_cfg.type=Pretrained',
        'model.backbone.init_cfg.checkpoint=gone.pth',
    ]
    assert 'resumed epoch: 2' in trained.train('--resume', options=gone).ok().out
    assert 'resumed epoch: 2' in trained.train('--resume', '--pretrained', 'gone.pth').ok().out


@pytest.mark.parametrize(
    ('write', 'words'),
    [
        (lambda path: None, 'no checkpoint file'),
        (lambda path: path.write_bytes(b'PK\x03\x04 cut short'), 'truncated'),
        (lambda path: torch.save(torchvision.models.resnet18().state_dict(), path), 'another kind'),
        (
            lambda path: torch.save(
                {f'backbone.{k}': v for k, v in LcT().state_dict().items()}, path
            ),
            'differ in shape',
        ),
    ],
)
def test_a_wrong_checkpoint_stops_every_command(project, write, words):
    write(path := project.root / 'wrong.pth')
    project.train('--pretrained', path).refused(path, words)
    project.test(path).refused(path, words)
    project.predict(path, project.data).refused(path, words)
    assert project.checkpoints() == []
    assert not (project.root / 'out').exists()


def test_auto_scale_lr(project):
    project.train('--auto-scale-lr', options=['train_cfg.max_epochs=1']).ok()
    group = read_checkpoint(project.work / 'epoch_1.pth')['optimizer']['param_groups'][0]
    assert group['initial_lr'] == pytest.approx(2e-3 * 2 / 8)


def test_amp_scales_the_loss_on_a_gpu_and_needs_none(project):
    project.train('--amp').ok()
    scales = 'loss_scaler' in read_checkpoint(project.last)['optimizer']
    assert scales == torch.cuda.is_available()


@pytest.mark.parametrize(
    ('flags', 'words'),
    [
        (['--epoks', '3'], 'unrecognized'),
        (['--launcher', 'pytorch'], 'torchrun'),
        (['--cfg-options', 'lr'], 'KEY=VALUE'),
        (['--cfg-options', 'optim_wraper.optimizer.lr=1'], 'perhaps you mean optim_wrapper'),
        (['--cfg-options', 'optim_wrapper.optimizer.momentum=0.9'], 'momentum'),
        (['--cfg-options', 'model.backbone.arch=huge'], "'tiny', 'small', 'base'"),
        (['--cfg-options', 'model.backbone.arch=small'], 'in_channels'),
        (['--cfg-options', 'model.neck.type=Nope'], 'Nope'),
        (['--cfg-options', 'train_cfg.max_epoch=3'], 'max_epoch'),
        (['--cfg-options', 'train_cfg.max_epochs=0'], 'max_epochs'),
        (['--cfg-options', 'train_cfg.val_interval=0'], 'val_interval'),
        (['--cfg-options', 'default_hooks.checkpoint.max_keep_ckpt=9'], 'max_keep_ckpt'),
        (['--cfg-options', 'train_dataloader.batch_size=0'], 'batch_size'),
        (['--cfg-options', 'default_hooks.checkpoint.save_best=mIoU'], 'coco/bbox_mAP'),
    ],
    ids=str,
)
def test_a_bad_argument(project, flags, words):
    project.train(*flags).refused(words)


def test_a_missing_config(cli):
    cli('train', 'configs/nope.py').refused('no config file')
    cli('train', 'ssdlite_lct_bas_coco').refused('ssdlite_lct_base_coco')


def test_mmdets_own_script_gets_the_guards_too(trained):
    script = Path(mmdet.__file__).parent / '.mim/tools/train.py'
    command = [sys.executable, script, trained.work / 'my.py', '--work-dir', trained.work]
    assert 'an earlier run' in subprocess.run(command, capture_output=True, text=True).stderr


def test_a_stock_mmseg_config_with_lct_dropped_in_trains_and_resumes(project, sample_data):
    project.data = sample_data / 'voc/VOCdevkit/VOC2012'
    project.config.write_text(f"""
_base_ = 'mmseg::fcn/fcn_r50-d8_4xb4-20k_voc12aug-512x512.py'
model = dict(
    pretrained=None,
    backbone=dict(_delete_=True, type='LcT', arch={MICRO}, window_sizes=(16, 8, 4, 2)),
    decode_head=dict(in_channels=20, in_index=0, channels=8),
    auxiliary_head=None,
)
train_dataloader = dict(batch_size=2, num_workers=0, dataset=_base_.dataset_train)
train_dataloader['dataset']['_delete_'] = True
val_dataloader = dict(num_workers=0, dataset=dict(indices=2))
train_cfg = dict(max_iters=2)
""")
    assert 'mIoU' in project.train().ok().out
    assert 'iter: 2' in project.train('--resume', options=['train_cfg.max_iters=3']).ok().out
    assert (project.work / 'iter_3.pth').is_file()


def test_a_stock_mmpretrain_config_with_lct_dropped_in_trains_and_tests(project, sample_data):
    project.data = sample_data / 'imagenette'
    project.config.write_text(f"""
_base_ = 'mmpretrain::resnet/resnet18_8xb32_in1k.py'
model = dict(
    backbone=dict(_delete_=True, type='LcT', arch={MICRO}),
    head=dict(in_channels=20, num_classes=10),
)
def few(split, pipeline):
    files = dict(type='CustomDataset', data_root='data', data_prefix=split, indices=4)
    return dict(num_workers=0, dataset=dict(files, _delete_=True, pipeline=pipeline))
train_dataloader = few('train', _base_.train_pipeline)
val_dataloader, test_dataloader = few('val', _base_.test_pipeline), few('val', _base_.test_pipeline)
train_cfg = dict(max_epochs=2)
""")
    scores = printed_scores(project.train().ok().out)
    assert 'accuracy/top1' in scores[0]
    assert printed_scores(project.test(project.last).ok().out) == scores


def test_four_bands_train_once_the_pipelines_load_them(project_of):
    project = project_of('cls')
    for path in list(project.data.glob('*/*/*')):
        Image.open(path).convert('RGBX').save(path.with_suffix('.tif'))
        path.unlink()
    project.extend_config(
        "model['backbone']['in_channels'] = 4\n"
        "model['data_preprocessor'] = dict(mean=[128] * 4, std=[64] * 4)"
    )
    project.train().refused('in_channels=4', "color_type='unchanged'")
    loaders = (f'_base_.{split}_dataloader' for split in ('train', 'val'))
    project.extend_config(
        '\n'.join(f"{n}.dataset.pipeline[0].color_type = 'unchanged'" for n in loaders)
    )
    project.train('--epochs', 1).ok()
