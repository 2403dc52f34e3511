import copy
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.model import BaseModel
from mmengine.optim import OptimWrapper
from torch.testing import assert_close

from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.configuration.batch import nearest_split, plan_batch
from lct_mm.configuration.overrides import load_config
from lct_mm.engine.accumulation import accumulated_train_step

BATCH, PASSES = 'train_dataloader.batch_size', 'optim_wrapper.accumulative_counts'


@pytest.mark.parametrize(
    ('name', 'options', 'processes', 'size', 'passes', 'lr_factor'),
    [
        ('lct_base_imagenet', {}, 1, 100, 7, 1),
        ('lct_base_imagenet', {}, 2, 70, 5, 1),
        ('lct_base_imagenet', {}, 7, 100, 1, 1),
        ('lct_base_imagenet', {}, 8, 88, 1, 704 / 700),
        ('lct_base_imagenet', {'auto_scale_lr.enable': True}, 8, 88, 1, 704 / 700),
        ('lct_base_imagenet', {'auto_scale_lr.enable': True}, 1, 100, 7, 1),
        ('lct_base_imagenet', {BATCH: 50, PASSES: 14}, 2, 50, 7, 1),
        ('lct_base_imagenet', {BATCH: 64}, 8, 64, 1, 1),
        ('lct_base_imagenet', {BATCH: 35, PASSES: 2, 'auto_scale_lr.enable': True}, 2, 35, 2, 0.2),
        ('ssdlite_lct_base_coco', {}, 8, 4, 1, 1),
        ('ssdlite_lct_base_coco', {BATCH: 32}, 8, 32, 1, 1),
        ('deeplabv3_lct_base_vocaug', {}, 3, 5, 1, 15 / 16),
        ('deeplabv3_lct_base_vocaug', {BATCH: 4, PASSES: 4}, 3, 3, 2, 18 / 16),
    ],
)
def test_the_recipes_batch_holds_unless_the_user_sets_one(
    name, options, processes, size, passes, lr_factor
):
    plan = plan_batch(load_config(name, options), processes)
    assert (plan.size, plan.passes, plan.lr_factor) == (size, passes, pytest.approx(lr_factor))


@given(st.integers(2, 128), st.integers(1, 16), st.integers(1, 64))
def test_a_split_fits_in_memory_and_misses_by_at_most_an_image_a_pass(max_size, times, processes):
    share = max_size * times / processes
    size, passes = nearest_split(max_size * times, max_size, processes)
    assert 1 <= size <= max_size
    assert size > 1 or share < 1.5
    assert abs(size * passes - share) <= math.ceil(share / max_size)


class Line(BaseModel):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 1)

    def forward(self, inputs, mode):
        return {'loss': self.layer(inputs).square().mean()}


@pytest.mark.parametrize('count', [12, 8, 3])
def test_a_step_in_passes_equals_one_step_over_the_whole_batch(count):
    whole, data = Line(), {'inputs': torch.randn(count, 3)}
    split = copy.deepcopy(whole)
    plain = OptimWrapper(torch.optim.SGD(whole.parameters(), 0.1))
    accumulating = OptimWrapper(torch.optim.SGD(split.parameters(), 0.1), accumulative_counts=3)
    for _ in range(2):
        expected = whole.train_step(data, plain)
        losses = accumulated_train_step(split.train_step, split, 4, data, accumulating)
        assert_close(losses['loss'], expected['loss'])
        assert_close(split.state_dict(), whole.state_dict())


def test_the_schedule_and_the_average_count_optimiser_steps(finished):
    project, result = finished('cls')  # 12 images, twice, at 2 × 2
    assert 'Total batch 4 (2 at a time × 2 accumulated × 1 in parallel)' in result.out
    assert 'learning rate 0.001.' in result.out
    saved = read_checkpoint(project.last)
    assert saved['state_dict']['neck.widen.bn.running_mean'].any()
    assert saved['ema_state_dict']['module.neck.widen.bn.num_batches_tracked'] == 12
    assert saved['optimizer']['state'][0]['step'] == 6
    assert saved['ema_state_dict']['steps'] == 6
    assert [each['_global_step'] for each in saved['param_schedulers']] == [6, 6]


def test_the_rate_is_not_scaled_again_on_resuming(project):
    project.train('--auto-scale-lr').ok()
    first = read_checkpoint(project.last)['optimizer']['param_groups']
    project.last.unlink()
    project.train('--auto-scale-lr', '--resume').ok()
    assert read_checkpoint(project.last)['optimizer']['param_groups'] == first
