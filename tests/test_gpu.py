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
