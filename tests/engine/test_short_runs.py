"""A short run is scored, and saved, at what it has learned."""

import torch
from torch.testing import assert_close

from lct_mm.checkpoints.io import read_checkpoint

CONV, NORM = 'backbone.stem.0.conv', 'backbone.stem.0.bn'


def test_statistics_do_not_depend_on_how_slowly_batch_norm_follows(project_of):
    saved = []
    for momentum in (1e-3, 0.5):
        project = project_of('cls', str(momentum))
        project.extend_config(
            f"model['backbone']['norm_cfg'] = dict(type='BN', momentum={momentum})"
        )
        project.train(options=['train_cfg.val_interval=5']).ok()
        saved.append(read_checkpoint(project.last))
    for part, prefix in (('state_dict', ''), ('ema_state_dict', 'module.')):
        slow, fast = (each[part][f'{prefix}{NORM}.running_var'] for each in saved)
        assert_close(slow, fast)
    assert saved[0]['ema_state_dict'][f'module.{NORM}.num_batches_tracked'] == 12


def test_frozen_statistics_stay(project):
    project.train(options=['model.backbone.frozen_stages=0', 'train_cfg.max_epochs=1']).ok()
    state = read_checkpoint(project.work / 'epoch_1.pth')['state_dict']
    assert (state[f'{NORM}.running_var'] == 1).all()


def test_an_average_with_a_long_memory_follows_a_short_run(project_of):
    project = project_of('cls')
    project.extend_config("custom_hooks = [dict(type='EMAHook', momentum=1e-4)]")
    project.train(options=['default_hooks.checkpoint.max_keep_ckpts=2']).ok()
    first, last = (read_checkpoint(project.work / f'epoch_{n}.pth') for n in (1, 2))
    earlier, raw = (each['ema_state_dict'][f'module.{CONV}.weight'] for each in (first, last))
    assert torch.dist(last['state_dict'][f'{CONV}.weight'], raw) < torch.dist(earlier, raw) / 4
