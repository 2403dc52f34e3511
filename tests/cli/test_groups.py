import re

import numpy as np
import pytest
import torch
from helpers import AS_FOCUS
from PIL import Image

from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.configuration.overrides import load_config
from lct_mm.inference.group_maps import group_maps
from lct_mm.inference.loading import open_model

W = 'backbone.stages.0.blocks.0.attn.grouping.focus_weight'


@pytest.fixture
def focus_project(project_of):
    project = project_of('cls')
    project.extend_config(AS_FOCUS)
    return project


def test_training_logs_the_groups_and_averages_w(focus_project):
    options = ['default_hooks.logger.interval=1', 'optim_wrapper.optimizer.lr=0.05']
    out = focus_project.train(options=[*options, 'train_cfg.max_epochs=4']).ok().out
    logged = re.findall(r'group_coverage: (\S+)  group_change: (\S+)', out)
    assert {float(coverage) for coverage, _ in logged} == {100}
    assert float(logged[0][1]) == 0 < float(logged[-1][1])
    saved = read_checkpoint(focus_project.work / 'epoch_4.pth')
    assert not torch.equal(saved['state_dict'][W], saved['ema_state_dict'][f'module.{W}'])


def test_an_lcts_groups_are_drawn_as_cross_windows(focus_project, finished, cli):
    checkpoint, picture = finished('cls')[0].last, focus_project.root / 'new' / 'g.png'
    command = ('groups', focus_project.config, checkpoint, '-o', picture)
    out = cli(*command, '--size', '96x160').ok().out
    assert 'start as cross-windows' in out
    assert re.search(r'stage 1, block 1 +24×40 +49 +100.0%', out)
    assert len(Image.open(picture).getcolors(1 << 16)) > 49
    cli(*command).refused('exists', '--overwrite')
    cli(*command, '--overwrite', '--size', '0').refused('HEIGHTxWIDTH')

    owners = group_maps(open_model([focus_project.config, checkpoint]), None)[1].owners
    assert np.array_equal(owners, np.tile(np.arange(16).reshape(4, 4), (7, 7)))


def test_tokens_in_no_group_are_counted(focus_project, finished):
    cfg = load_config(focus_project.config, {'model.backbone.assignment': 'topk'})
    # At stride 7 on W's grid, every token falls on the first cross-window group.
    first = group_maps(open_model([cfg, finished('cls')[0].last]), (32, 32))[0]
    assert 0 < first.coverage == (first.owners != -1).mean() < 1


def test_a_backbone_without_groups_is_refused(first_run, cli, tmp_path):
    project = first_run[0]
    cli('groups', project.config, project.last, '-o', tmp_path / 'g.png').refused('no focus groups')
