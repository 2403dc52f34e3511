"""Two gloo processes on loopback."""

import os
import re
import socket
import subprocess
import sys

import pytest
import torch
from helpers import AS_FOCUS, REPO

from lct_mm.models.weights import read_checkpoint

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


def scores(out):
    return [line for line in out.splitlines() if re.fullmatch(r'  \S+ +(n/a|[\d.]+)', line)]


@pytest.mark.parametrize('task', ['cls', 'det', 'seg'])
def test_each_task_trains_resumes_and_scores_as_one_process_does(project_of, task):
    project = project_of(task)
    if task == 'cls':  # DDP refuses a W that gets no gradient
        project.extend_config(AS_FOCUS)
    # Two scores of zero would prove nothing, so the untrained detector keeps many boxes.
    options = ['model.test_cfg.max_per_img=100', 'model.test_cfg.nms_pre=200'] * (task == 'det')
    flags = project.flags(*options, 'train_cfg.max_epochs=1')
    script(project, 'dist_train.sh', '2', *flags)
    out = script(project, 'dist_train.sh', '2', *project.flags(*options), '--resume')
    assert 'resumed epoch: 1' in out
    assert 'Total batch 4 (2 at a time × 1 accumulated × 2 in parallel)' in out
    assert read_checkpoint(project.last)['meta']['epoch'] == 2

    one = scores(project.test(project.last, options=options).ok().out)
    assert any(float(line.split()[1]) > 0 for line in one if 'n/a' not in line)
    assert scores(out) == one
    assert scores(script(project, 'dist_test.sh', project.last, '2', *flags)) == one


def test_two_machines(project):
    command = ['bash', REPO / 'tools/dist_train.sh', project.config, '1', *project.flags()]
    env = dict(NNODES='2', PORT=free_port())
    out = run_together(project, *((command, dict(env, NODE_RANK=rank)) for rank in '01'))
    assert '2 in parallel' in out
    assert project.last.is_file()


def test_slurm_and_sync_bn(project):
    flags = project.flags('model.backbone.norm_cfg.type=SyncBN')
    command = [
        sys.executable,
        REPO / 'tools/train.py',
        project.config,
        *flags,
        '--launcher',
        'slurm',
    ]
    env = dict(SLURM_NTASKS='2', MASTER_PORT=free_port())
    out = run_together(project, *((command, dict(env, SLURM_PROCID=rank)) for rank in '01'))
    assert '2 in parallel' in out
    assert project.last.is_file()
