import shutil
import subprocess
import sys

import pytest
import torch
from helpers import write_timm_folder

from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.datasets.synthetic.layouts import write_class_folders
from lct_mm.pretrain import budget, runner, student

pytest.importorskip('timm')
pytestmark = pytest.mark.usefixtures('hub')

CONFIG = """
_base_ = __import__('lct_mm').config('lct_tiny_imagenet')
arch = dict(
    _delete_=True,
    stem_channels=(8, 8, 12, 12),
    channels=(12, 16, 24, 32),
    depths=(1, 1, 2, 1),
    num_heads=(2, 2, 2, 2),
    downsample_ratio=2,
)
model = dict(
    backbone=dict(arch=arch), neck=dict(in_channels=32, out_channels=48), head=dict(in_channels=48)
)
"""


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp('pretrain')
    write_class_folders(folder / 'photos', train=200, val=3)
    (folder / 'mine.py').write_text(CONFIG)
    return folder


@pytest.fixture
def words(root):
    photos = ['--photos', root / 'photos', '--image-size', 64, '--batch-size', 8]
    return ['pretrain', root / 'mine.py', *photos, '--device', 'cpu']


@pytest.fixture
def pretrain(cli, words, tmp_path):
    return lambda *flags, into='run': cli(*words, '--work-dir', tmp_path / into, *flags)


@pytest.fixture
def transplanted(cli, words, root):
    if not (weights := root / 'first' / 'weights.safetensors').exists():
        cli(*words, '--hours', 0, '--work-dir', weights.parent).ok()
    return weights


def held_out_loss(result):
    return float(result.ok().out.split('held_out/loss_classes')[-1].split()[0])


def tensors(folder):
    return read_checkpoint(folder / 'weights.safetensors')['state_dict']


def test_distilling_lowers_the_loss_and_the_weights_predict(
    cli, pretrain, transplanted, root, tmp_path
):
    before = pretrain('--pretrained', transplanted, '--hours', 0, into='same')
    after = pretrain('--pretrained', transplanted, '--steps', 30, '--lr', 0.01)
    assert 'Transplanting' not in after.out
    assert held_out_loss(after) < held_out_loss(before)
    projection = 'backbone.stages.3.blocks.0.attn.proj.weight'
    assert not tensors(tmp_path / 'same')[projection].any()
    assert tensors(tmp_path / 'run')[projection].any()

    photo, out = next((root / 'photos').rglob('*.*g')), tmp_path / 'out'
    cli('predict', tmp_path / 'run' / 'weights.safetensors', photo, '--out-dir', out).ok()
    assert (out / 'predictions.json').exists()
    pretrain('--hours', 0).refused('weights.safetensors exists', '--pretrained')


def test_a_resumed_run_ends_like_an_unbroken_one(pretrain, transplanted, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, 'SAVE_INTERVAL', 3)
    flags = ('--pretrained', transplanted, '--steps', 6, '--hours', 1000)
    pretrain(*flags).ok()
    broken = shutil.copytree(tmp_path / 'run', tmp_path / 'broken')
    for name in ('weights.safetensors', 'iter_6.pth'):
        (broken / name).unlink()
    pretrain(*flags, into='broken').refused('earlier run', '--resume')
    pretrain(*flags, '--resume', '--seed', 1, into='broken').refused('another', '--seed')
    pretrain(*flags, '--resume', into='broken').ok()
    torch.testing.assert_close(tensors(broken), tensors(tmp_path / 'run'), rtol=0, atol=0)


def test_the_hours_end_a_run_and_count_across_a_resume(pretrain, transplanted, monkeypatch):
    clock = iter(range(0, 10**6, 600))  # ten minutes a step
    monkeypatch.setattr(budget, 'monotonic', lambda: next(clock))
    monkeypatch.setattr(runner, 'SAVE_INTERVAL', 1)
    assert 'after 6 steps' in pretrain('--pretrained', transplanted, '--hours', 1).ok().out
    assert 'after 9 steps' in pretrain('--resume', '--hours', 1.5).ok().out


def test_students_learn_together_what_each_would_alone(
    cli, words, transplanted, root, tmp_path, monkeypatch
):
    monkeypatch.setattr(student, 'DROP_PATH_RATE', 0.0)  # they would draw other random numbers
    shutil.copy(root / 'mine.py', twin := tmp_path / 'twin.py')
    alone, both = (
        [*words[:2], *others, *words[2:], '--steps', 3, '--pretrained', *starts]
        for others, starts in (([], [transplanted]), ([twin], [transplanted] * 2))
    )
    cli(*alone, '--work-dir', tmp_path / 'alone').ok()
    assert 'held_out/twin.agreement' in cli(*both, '--work-dir', tmp_path / 'both').ok().out
    for name in ('mine', 'twin'):
        learned = read_checkpoint(tmp_path / 'both' / f'{name}.safetensors')['state_dict']
        torch.testing.assert_close(learned, tensors(tmp_path / 'alone'), rtol=1e-2, atol=1e-2)
    cli(*words[:2], *words[1:]).refused('Two ARCHs have one name')


@pytest.mark.parametrize(('length', 'steps'), [(['--steps', 3], 3), (['--hours', 0], 0)])
def test_two_processes_transplant_once_and_distil(words, tmp_path, length, steps):
    launch = [sys.executable, '-m', 'torch.distributed.run', '--standalone', '--nproc-per-node=2']
    flags = [*length, '--launcher', 'pytorch', '--work-dir', tmp_path]
    command = [*launch, '-m', 'lct_mm', *map(str, words + flags)]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count('Transplanting') == run.stdout.count(f'after {steps} steps') == 1


def test_a_teacher_comes_from_a_folder_if_it_has_imagenets_classes(
    pretrain, transplanted, tmp_path
):
    def folder(classes):
        return write_timm_folder(tmp_path / f'teacher_{classes}', 'test_resnet', classes)

    pretrain('--teacher', folder(10)).refused('has 10 classes')
    pretrain('--pretrained', transplanted, '--teacher', folder(1000), '--steps', 1).ok()


def test_a_hub_that_cannot_be_reached_is_explained(pretrain, tmp_path, monkeypatch):
    monkeypatch.setattr('huggingface_hub.constants.HF_HUB_OFFLINE', True)
    monkeypatch.setattr('huggingface_hub.constants.HF_HUB_CACHE', str(tmp_path / 'empty'))
    pretrain().refused('cannot be loaded', 'network')


@pytest.mark.parametrize(
    ('flags', 'message'),
    [
        (['--photos', 'nowhere'], 'no folder nowhere'),
        (['--photos', '{root}/photos/val'], 'at least 200 photos'),
        (['--teacher', 'no_such_net'], 'neither a folder nor'),
        (['--teacher', '{root}'], 'config.json'),
        (['--donor', 'efficientnet_b0.ra_in1k'], 'not a MobileNetV2'),
        (['--teacher-weight', '2'], 'from 0 to 1'),
        (['--feature-teacher', 'efficientnet_b0.ra_in1k'], 'not a plain vision transformer'),
        (['--hours', '-1'], '--hours must be'),
        (['--hours', 'nan'], '--hours must be'),
        (['--pretrained', 'lct_tiny', 'lct_base'], 'one checkpoint for each ARCH'),
        (['--pretrained', 'nothing.pth'], 'no checkpoint file'),
    ],
)
def test_bad_flags_are_refused_before_the_work(pretrain, root, tmp_path, flags, message):
    pretrain(*(each.format(root=root) for each in flags)).refused(message)
    assert not (tmp_path / 'run').exists()


def test_a_model_that_cannot_take_a_transplant_is_refused(cli, root, tmp_path):
    photos = ('--photos', root / 'photos', '--work-dir', tmp_path / 'run')
    cli('pretrain', 'huge', *photos).refused('not a size')
    (config := tmp_path / 'mlp.py').write_text(CONFIG + "model['backbone']['ffn'] = 'mlp'\n")
    cli('pretrain', config, *photos).refused('needs ffn irb')
