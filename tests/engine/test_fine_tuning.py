import itertools
import shutil

import pytest
import torch
from torch.testing import assert_close

from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.datasets import LcTVOCAugDataset

STAGE = 'work_dirs/deeplabv3_lct_tiny_coco'
TASKS = ('cls', 'det', 'seg')


@pytest.fixture
def voc(project_of, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return project_of('voc')


@pytest.mark.parametrize(('source', 'target'), list(itertools.permutations(TASKS, 2)))
def test_any_task_passes_its_whole_backbone_to_any_other(finished, project_of, source, target):
    given, project = finished(source)[0].last, project_of(target)
    options = ['train_cfg.max_epochs=1', 'model.backbone.frozen_stages=4']
    assert 'head: new' in project.train('--pretrained', given, options=options).ok().out
    states = (read_checkpoint(path)['state_dict'] for path in (given, project.work / 'epoch_1.pth'))
    assert_close(*({k: v for k, v in each.items() if k.startswith('backbone.')} for each in states))


def test_a_checkpoint_records_its_model(finished):
    record = read_checkpoint(finished('seg')[0].last)['meta']['lct_mm']
    assert record['format_version'] == 2
    assert record['classes'] == ['background', 'circle', 'square', 'triangle']
    assert record['normalization'] == dict(
        rgb=True, mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]
    )
    expected = dict(
        type='LcT', channels=[8, 12, 16, 20], window_sizes=[8, 4, 2, 2], output_stride=16
    )
    assert expected.items() <= record['backbone'].items()


@pytest.mark.parametrize(
    ('option', 'words'),
    [
        ('model.backbone.arch.num_heads=(4,4,4,4)', 'num_heads [2, 2, 2, 2]'),
        ('model.backbone.act_cfg.type=ReLU', 'activation SiLU'),
        ('model.backbone.ffn_dilation=3', 'ffn_dilation 1'),
        ('model.data_preprocessor.bgr_to_rgb=False', 'normalised'),
    ],
)
def test_what_the_shapes_cannot_show_is_refused_too(first_run, project, option, words):
    given = first_run[0].last
    project.train('--pretrained', given, options=[option]).refused(words)
    project.test(given, options=[option]).refused(words)


def test_scoring_at_other_windows_says_so(trained):
    result = trained.test(trained.last, options=['model.backbone.window_sizes=(4,4,2,1)']).ok()
    assert 'trained with window_sizes [8, 4, 2, 1]' in result.out


def test_a_later_format_is_refused(trained):
    checkpoint = read_checkpoint(trained.last)
    checkpoint['meta']['lct_mm']['format_version'] = 3
    torch.save(checkpoint, trained.last)
    trained.test(trained.last).refused('Upgrade lct_mm')


def test_voc_without_weights_names_the_command_unless_told(voc):
    voc.train().refused('`lct-mm train deeplabv3_lct_tiny_coco`', '--pretrained', '--from-scratch')
    assert 'from scratch' in voc.train('--from-scratch', options=['train_cfg.max_iters=1']).ok().out


def test_voc_does_not_start_from_an_unfinished_coco_stage(voc, finished):
    shutil.copytree(finished('seg')[0].work, STAGE, ignore=shutil.ignore_patterns('epoch_2.pth'))
    voc.train().refused('has not finished', 'deeplabv3_lct_tiny_coco --resume')


def test_voc_starts_from_the_coco_stage_and_resumes_without_replaying(voc, finished, monkeypatch):
    shutil.copytree(finished('seg')[0].work, STAGE)
    drawn, get = [], LcTVOCAugDataset.__getitem__

    def spy(dataset, index):
        if not dataset.test_mode:
            drawn.append(index)
        return get(dataset, index)

    monkeypatch.setattr(LcTVOCAugDataset, '__getitem__', spy)
    assert f'{STAGE}/epoch_2.pth; decode_head: loaded' in voc.train().ok().out
    whole_run = drawn.copy()
    assert len(whole_run) == 40

    (voc.work / 'iter_20.pth').unlink()
    drawn.clear()
    out = voc.train('--resume').ok().out
    assert 'iter: 10' in out
    assert 'whole backbone' not in out
    assert drawn == whole_run[20:]
    assert read_checkpoint(voc.work / 'iter_20.pth')['optimizer']['state'][0]['step'] == 20


def test_from_scratch_ignores_the_weights_that_a_config_names(project):
    backbone = 'model.backbone.init_cfg'
    options = [f'{backbone}.type=Pretrained', f'{backbone}.checkpoint=a.pth', 'load_from=b.pth']
    assert 'from scratch' in project.train('--from-scratch', options=options).ok().out
