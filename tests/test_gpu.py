"""Whole runs on a GPU."""

import math
import re

import pytest
import torch
from helpers import AS_FOCUS

from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.common.devices import supports_bf16
from lct_mm.models.layers.attention import GroupedAttention

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')


@pytest.mark.parametrize('task', ['cls', 'det', 'seg'])
@pytest.mark.parametrize(
    ('flags', 'precision', 'dtype'),
    [
        (('--precision', 'fp32'), 'fp32', torch.float32),
        (('--precision', 'bf16'), 'bf16', torch.bfloat16),
        (('--amp',), 'amp', torch.float16),
    ],
    ids=['fp32', 'bf16', 'amp'],
)
def test_each_task_trains_tests_and_predicts(task, flags, precision, dtype, project_of):
    if precision == 'bf16' and not supports_bf16('cuda'):
        pytest.skip('this GPU has no bf16')
    project = project_of(task)
    if task == 'cls':
        project.extend_config(AS_FOCUS)
    training_dtypes = set()

    def record_dtype(module, _inputs, output):
        if isinstance(module, GroupedAttention) and module.training and output.is_cuda:
            training_dtypes.add(output.dtype)

    with torch.nn.modules.module.register_module_forward_hook(record_dtype):
        out = project.train(*flags).ok().out
    assert re.search(rf'Training on cuda\S* in {precision},', out)
    assert training_dtypes == {dtype}
    loss = read_checkpoint(project.last)['message_hub']['log_scalars']['train/loss']
    assert math.isfinite(loss.current())
    project.test(project.last, *flags).ok()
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
        if task == 'seg':
            options.append('model.decode_head.dropout_ratio=0.0')
            options.append('model.auxiliary_head.dropout_ratio=0.0')
        project.train(flag, '--precision', 'fp32', options=options).ok()
        project.train('--resume', options=['train_cfg.max_epochs=4']).ok()
        history = read_checkpoint(project.work / 'epoch_4.pth')['message_hub']['log_scalars']
        losses.append(history['train/loss'].data[0])
    assert losses[1] == pytest.approx(losses[0], rel=0.02)
