"""Two gloo processes on loopback."""

import os
import socket
import subprocess
import sys
from functools import partial

import pytest
import torch
from helpers import AS_FOCUS, REPO, exit_codes, printed_scores, start_forked, write_timm_folder

from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.datasets.synthetic.layouts import write_class_folders

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason='checks the CPU launcher')


def free_port():
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        return str(probe.getsockname()[1])


def run_together(project, *commands):
    """Start (command, environment) pairs at once, and return the first one's output."""
    shared = dict(os.environ, PYTHON=sys.executable, MASTER_ADDR='127.0.0.1')
    options = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=project.root)
    running = [subprocess.Popen(command, env=shared | env, **options) for command, env in commands]
    try:
        outs = [process.communicate(timeout=300)[0] for process in running]
    finally:
        for process in running:
            process.terminate()
    assert [process.returncode for process in running] == [0] * len(running), outs
    return outs[0]


def script(project, name, *arguments):
    command = ['bash', REPO / 'tools' / name, project.config, *arguments]
    return run_together(project, (command, dict(PORT=free_port())))


def forked_pair(project, *arguments, launcher='pytorch'):
    """Run a command in two processes that are set up as the launcher would, without its wait."""
    log, shared = project.root / 'out.txt', dict(MASTER_ADDR='127.0.0.1', MASTER_PORT=free_port())

    def run(rank):
        out = project.run(*arguments, '--launcher', launcher).ok().out
        if rank == '0':
            log.write_text(out, 'utf-8')

    def environment(rank):
        if launcher == 'slurm':
            return dict(SLURM_NTASKS='2', SLURM_PROCID=rank)
        return dict(WORLD_SIZE='2', RANK=rank, LOCAL_RANK=rank)

    pair = [start_forked(partial(run, rank), **shared, **environment(rank)) for rank in '01']
    assert exit_codes(*pair) == [0, 0]
    return log.read_text('utf-8')


@pytest.mark.parametrize('task', ['cls', 'det', 'seg'])
def test_each_task_trains_resumes_and_scores_as_one_process_does(project_of, task):
    project = project_of(task)
    if task == 'cls':  # DDP refuses a W that gets no gradient
        project.extend_config(AS_FOCUS)
    # Two scores of zero would prove nothing, so the untrained detector keeps many loose boxes.
    options = ['model.test_cfg.max_per_img=100', 'model.test_cfg.nms_pre=200']
    options += ['val_evaluator.iou_thrs=[0.05]', 'test_evaluator.iou_thrs=[0.05]']
    options *= task == 'det'
    flags = project.flags(*options, 'train_cfg.max_epochs=1')
    forked_pair(project, 'train', *flags)
    out = forked_pair(
        project, 'train', *project.flags(*options, 'train_cfg.max_epochs=2'), '--resume'
    )
    assert 'resumed epoch: 1' in out
    assert 'Total batch 4 (2 at a time × 1 accumulated × 2 in parallel)' in out
    assert read_checkpoint(project.last)['meta']['epoch'] == 2

    one = printed_scores(project.test(project.last, options=options).ok().out)
    assert any(float(line.split()[1]) > 0 for line in one if 'n/a' not in line)
    assert printed_scores(out) == one
    assert printed_scores(forked_pair(project, 'test', project.last, *flags)) == one


def test_the_test_script_scores_as_one_process_does(finished, tmp_path):
    project, result = finished('seg')
    flags = ('--data-root', project.data, '--work-dir', tmp_path)
    assert printed_scores(
        script(project, 'dist_test.sh', project.last, '2', *flags)
    ) == printed_scores(result.out)


def test_the_train_script_on_two_machines(project_of):
    project = project_of('seg')
    command = ['bash', REPO / 'tools/dist_train.sh', project.config, '1', *project.flags()]
    env = dict(NNODES='2', PORT=free_port())
    out = run_together(project, *((command, dict(env, NODE_RANK=rank)) for rank in '01'))
    assert '2 in parallel' in out
    assert project.last.is_file()


def test_slurm_and_sync_bn(project):
    flags = project.flags('model.backbone.norm_cfg.type=SyncBN')
    assert '2 in parallel' in forked_pair(project, 'train', *flags, launcher='slurm')
    assert project.last.is_file()


def test_a_dry_run(project):
    out = forked_pair(project, 'train', *project.flags(), '--dry-run')
    assert '2 in parallel' in out
    assert 'Steps       4,' in out
    assert sorted(path.name for path in project.root.iterdir()) == ['data', 'my.py', 'out.txt']


@pytest.mark.skipif(torch.__version__ < '2.6', reason='needs a recent PyTorch')
def test_a_compiled_network_trains_on_two_processes(project, graphs):
    out = forked_pair(project, 'train', *project.flags(), '--compile', '--epochs', 1)
    assert 'Compiling' in out
    assert (project.work / 'epoch_1.pth').is_file()


def test_two_processes_share_the_teachers_work_and_learn_from_unlabelled_photos(project_of):
    pytest.importorskip('timm')
    project = project_of('cls')
    teacher = write_timm_folder(project.root / 'teacher', 'test_vit')
    write_class_folders(project.root / 'photos', train=30, val=3)
    flags = ['--unlabelled', project.root / 'photos/train', '--teacher', teacher, '--epochs', 1]
    out = forked_pair(project, 'train', *project.flags(), *flags)
    assert 'The teacher scores' in out
    assert '42 images' in out
    assert '2 in parallel' in out
    assert 'loss_features' in out
