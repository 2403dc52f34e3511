"""Whole runs on a GPU."""

import math

import pytest
import torch
from helpers import AS_FOCUS

from lct_mm.checkpoints.io import read_checkpoint

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')


@pytest.mark.parametrize('task', ['cls', 'det', 'seg'])
@pytest.mark.parametrize('amp', [(), ('--amp',)], ids=['fp32', 'amp'])
def test_each_task_trains_tests_and_predicts(task, amp, project_of):
    project = project_of(task)
    if task == 'cls':
        project.extend_config(AS_FOCUS)
    assert 'Training on cuda' in project.train(*amp).ok().out
    loss = read_checkpoint(project.last)['message_hub']['log_scalars']['train/loss']
    assert math.isfinite(loss.current())
    project.test(project.last, *amp).ok()
    project.predict(project.last, next(project.data.rglob('*.jpg'))).ok()


@pytest.mark.parametrize('task', ['cls', 'det', 'seg'])
def test_cuda_graphs_learn_what_the_plain_step_learns(task, project_of):
    """The classifier has focus groups, accumulation and an EMA."""
    losses = []
    for flag in ('--no-compile', '--compile'):
        project = project_of(task, flag)
        if task == 'cls':
            project.extend_config(AS_FOCUS)
        options = ['randomness.seed=0', 'model.backbone.drop_path_rate=0.0']
        options += ['model.decode_head.dropout_ratio=0.0'] if task == 'seg' else []
        options += ['model.auxiliary_head.dropout_ratio=0.0'] if task == 'seg' else []
        project.train(flag, '--precision', 'fp32', options=options).ok()
        project.train('--resume', options=['train_cfg.max_epochs=4']).ok()
        history = read_checkpoint(project.work / 'epoch_4.pth')['message_hub']['log_scalars']
        losses.append(history['train/loss'].data[0])
    assert losses[1] == pytest.approx(losses[0], rel=0.02)
