"""Whatever happens to a run, its checkpoints survive and it can go on."""

import errno
import os
import signal
from pathlib import Path
from unittest import mock

import pytest
import torch
from helpers import exit_codes, snapshot, start_forked
from mmengine.fileio import LocalBackend
from torch.testing import assert_close

from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.common.files import lock_work_dir
from lct_mm.engine.ssd_loss import BatchedSSDLoss
from lct_mm.upstream import safe_load
from lct_mm.upstream.coco_metric import LcTCocoMetric

THREE = ['train_cfg.max_epochs=3']


def best(project):
    return [path.name for path in project.work.glob('best_*')]


def scores(monkeypatch, *values):
    values = iter(values)
    monkeypatch.setattr(LcTCocoMetric, 'compute_metrics', lambda *_: {'bbox_mAP': next(values)})


def test_a_used_work_directory_is_refused_and_untouched(trained):
    before = snapshot(trained.work)
    trained.train(options=THREE).refused('--resume', '--work-dir')
    trained.train('--resume', trained.work / 'epoch_1.pth').refused('would overwrite')
    trained.test(trained.last, options=['test_dataloader.batch_size=1']).ok()
    assert before.items() <= snapshot(trained.work).items()


def test_a_second_run_at_the_same_time_is_refused(project):
    with lock_work_dir(project.work):
        second = start_forked(lambda: project.train('--resume').refused('Another run'))
        assert exit_codes(second) == [0]
    assert project.checkpoints() == []


def test_the_users_config_is_not_replaced_by_the_dump(project, cli):
    before = project.config.read_text()
    cli('train', project.config, '--data-root', project.data, '--work-dir', project.root).ok()
    assert project.config.read_text() == before


def test_a_copied_work_directory_resumes_from_itself(trained, first_run, monkeypatch):
    original = snapshot(first_run[0].work)
    scores(monkeypatch, 0.0, 0.9)
    out = trained.train('--resume', options=THREE).ok().out
    assert f'Loaded {trained.last}' in out
    assert 'Epoch(train) [2]' not in out
    assert trained.checkpoints() == ['epoch_2.pth', 'epoch_3.pth']
    assert best(trained) == ['best_coco_bbox_mAP_epoch_3.pth']
    assert snapshot(first_run[0].work) == original


@pytest.mark.parametrize('pointer', ['', None])
def test_an_empty_or_missing_pointer(trained, pointer):
    path = trained.work / 'last_checkpoint'
    path.unlink() if pointer is None else path.write_text(pointer)
    assert 'resumed epoch: 2' in trained.train('--resume').ok().out


def test_a_truncated_newest_file_is_passed_over(trained):
    trained.last.write_bytes(trained.last.read_bytes()[:5000])
    out = trained.train('--resume').ok().out
    assert 'resumed epoch: 1' in out
    assert 'damaged' in out
    assert read_checkpoint(trained.last)['meta']['epoch'] == 2


def test_nothing_whole_is_an_error_and_nothing_at_all_a_start(trained, project):
    for path in trained.work.glob('epoch_*'):
        path.write_bytes(b'')
    trained.train('--resume').refused('damaged')
    assert 'from scratch' in project.train('--resume').ok().out


def test_resuming_restores_the_optimiser_and_the_schedule(trained, project):
    out = project.train('--resume', trained.work / 'epoch_1.pth').ok().out
    resumed, straight = read_checkpoint(project.last), read_checkpoint(trained.last)
    assert project.checkpoints() == ['epoch_2.pth']
    assert 'Following' not in out
    assert resumed['meta']['iter'] == resumed['optimizer']['state'][0]['step'] == 6
    assert resumed['optimizer']['param_groups'] == straight['optimizer']['param_groups']


def test_weights_alone_cannot_be_resumed(trained, project):
    project.train('--resume', trained.work / best(trained)[0]).refused('--pretrained')


def test_resuming_runs_no_code_from_the_checkpoint(trained):
    checkpoint, marker = read_checkpoint(trained.last), trained.root / 'ran'
    checkpoint['meta']['config'] = f'__import__("os").mkdir({str(marker)!r})'
    torch.save(checkpoint, trained.last)
    trained.train('--resume').ok()
    assert not marker.exists()


def test_the_best_is_kept_across_a_resume(project, monkeypatch):
    scores(monkeypatch, 0.1, 0.5, 0.2, 0.3)
    project.train().ok()
    project.last.unlink()  # so the run goes on from before its best epoch
    project.train('--resume').ok()
    info = read_checkpoint(project.work / 'best_coco_bbox_mAP_epoch_2.pth')['message_hub']
    assert (len(best(project)), info['log_scalars']['val/coco/bbox_mAP'].current()) == (1, 0.5)


def test_a_detector_that_finds_nothing_scores_zero_and_keeps_a_best(project):
    options = ['model.test_cfg.score_thr=0.99', 'default_hooks.checkpoint.save_best=coco/bbox_mAP']
    assert 'coco/bbox_mAP: 0.0000' in project.train(options=options).ok().out
    assert best(project) == ['best_coco_bbox_mAP_epoch_2.pth']


@pytest.mark.parametrize('name', ['epoch_3', 'best'])
def test_a_full_disk_loses_nothing(trained, monkeypatch, name):
    before, sync = snapshot(trained.work), os.fsync
    scores(monkeypatch, 0.0, 0.9)

    def full(descriptor):
        if any(trained.work.glob(f'.{name}*')):
            raise OSError(errno.ENOSPC, 'No space left on device')
        sync(descriptor)

    monkeypatch.setattr(os, 'fsync', full)
    options = [*THREE, f'default_hooks.checkpoint.max_keep_ckpts={1 if name == "epoch_3" else 2}']
    trained.train('--resume', options=options).refused('No space left', '--resume')
    after = snapshot(trained.work)
    for path in (trained.last, *(path for path in before if path.name.startswith('best'))):
        assert after[path] == before[path]
    assert not any(trained.work.glob('.*partial'))


@pytest.mark.parametrize('name', ['epoch_2', 'best'])
def test_a_kill_while_saving(project, name):
    options = ['default_hooks.checkpoint.max_keep_ckpts=1']
    put = LocalBackend.put

    def put_half_and_die(backend, content, path):
        if name in Path(path).name:
            put(backend, content[: len(content) // 2], path)
            os.kill(os.getpid(), signal.SIGKILL)
        put(backend, content, path)

    with mock.patch.object(LocalBackend, 'put', put_half_and_die):
        killed = start_forked(lambda: project.train(options=options))
    assert exit_codes(killed) == [-signal.SIGKILL]
    assert project.checkpoints() == ['epoch_1.pth']
    out = project.train('--resume', options=options).ok().out
    assert 'resumed epoch: 1' in out
    assert 'Epoch(val) [1]' in out
    assert project.checkpoints() == ['epoch_2.pth']
    assert len(best(project)) == 1
    assert not any(project.work.glob('.*partial'))
    assert Path((project.work / 'last_checkpoint').read_text('utf-8')) == project.last


@pytest.mark.parametrize(('interval', 'words'), [(1, 'diverged'), (100, 'NaN or infinite for 10')])
def test_a_loss_that_stays_nan_stops_the_run(trained, monkeypatch, interval, words):
    before = {name: read_checkpoint(trained.work / name) for name in trained.checkpoints()}
    loss = BatchedSSDLoss.__call__
    monkeypatch.setattr(
        BatchedSSDLoss, '__call__', lambda *a: {'loss_cls': loss(*a)['loss_cls'] * torch.nan}
    )
    options = ['train_cfg.max_epochs=9', f'default_hooks.checkpoint.interval={interval}']
    trained.train('--resume', options=options).refused(words, 'lr')
    assert trained.checkpoints() == list(before)
    assert_close(read_checkpoint(trained.last)['state_dict'], before['epoch_2.pth']['state_dict'])


def test_one_overflow_that_the_optimiser_skips_spoils_no_statistics(project_of, monkeypatch):
    from mmpretrain.models import ImageClassifier

    step, calls = ImageClassifier.train_step, []

    def overflow_once(model, data, optim_wrapper):
        calls.append(1)
        if len(calls) != 3:
            return step(model, data, optim_wrapper)
        model.backbone(torch.full((2, 3, 64, 64), torch.inf))
        return {'loss': torch.tensor(torch.nan)}

    monkeypatch.setattr(ImageClassifier, 'train_step', overflow_once)
    project = project_of('cls')
    project.train().ok()
    assert all(
        each.isfinite().all() for each in read_checkpoint(project.last)['state_dict'].values()
    )


def test_each_metric_has_a_best_of_its_own_and_it_can_be_published(project, monkeypatch):
    monkeypatch.setattr(LcTCocoMetric, 'compute_metrics', lambda *_: {'mAP_50': 0.8, 'mAP': 0.4})
    project.train().ok()
    hook = 'default_hooks.checkpoint'
    options = [*THREE, f'{hook}.save_best=coco/mAP', f'{hook}.published_keys=[state_dict]']
    project.train('--resume', options=options).ok()
    names = sorted(name.split('-')[0] for name in best(project))
    assert names == [
        'best_coco_mAP_50_epoch_2.pth',
        'best_coco_mAP_epoch_3',
        'best_coco_mAP_epoch_3.pth',
    ]


def test_resuming_with_other_parameters_frozen_is_refused(trained):
    trained.train('--resume', options=['model.backbone.frozen_stages=2']).refused('--pretrained')


def test_a_command_reads_its_checkpoint_once(trained, cli, monkeypatch):
    reads, load = [], safe_load.load
    monkeypatch.setattr(safe_load, 'load', lambda path: reads.append(path.name) or load(path))
    cli('test', trained.work, '--no-report').ok()
    assert reads == [next(trained.work.glob('best_*')).name]
    reads.clear()
    trained.train('--resume', options=['train_cfg.max_epochs=3']).ok()
    assert reads.count('epoch_2.pth') == 2  # to resume, and to see that it has its scores


def test_a_resumed_run_keeps_the_optimisers_groups(trained):
    trained.train('--resume', '--epochs', 3).ok()
    before, after = (read_checkpoint(trained.work / f'epoch_{n}.pth') for n in (2, 3))
    members = [[g['params'] for g in each['optimizer']['param_groups']] for each in (before, after)]
    assert members[0] == members[1]
