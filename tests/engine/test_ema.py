import pickle
import re

import pytest
import torch
from helpers import printed_scores
from mmengine.registry import MODELS
from torch.testing import assert_close

from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.configuration.overrides import load_config

KEY = 'backbone.stem.0.conv.weight'


def test_the_decay_is_the_papers_after_a_warm_up_that_forgets_the_first_weights():
    hook = load_config('lct_tiny_imagenet').custom_hooks[0]
    norm = torch.nn.BatchNorm1d(1)
    settings = {key: hook[key] for key in ('momentum', 'gamma', 'update_buffers')}
    ema = MODELS.build(dict(type=hook.ema_type, model=norm, **settings))
    ema.update_parameters(norm)
    norm.running_mean.fill_(1)
    for _ in range(200):
        ema.update_parameters(norm)
    assert ema.module.running_mean.item() == pytest.approx(1, abs=1e-4)
    ema.steps.fill_(40_000)
    ema.module.running_mean.zero_()
    ema.update_parameters(norm)
    assert ema.module.running_mean.item() == pytest.approx(1 - 0.9999)


def test_raw_and_averaged_accuracy_are_both_reported(finished, project_of):
    project, result = finished('cls')
    scores = printed_scores(result.out)
    assert [line.split()[0] for line in scores] == ['accuracy/top1', 'accuracy/top1_origin']
    assert printed_scores(project_of('cls').test(project.last).ok().out) == scores


def test_saved_predictions_are_the_averages(finished, project_of):
    checkpoint, project = finished('cls')[0].last, project_of('cls')
    torch.save(read_checkpoint(checkpoint)['state_dict'], average := project.root / 'average.pth')
    found = []
    for path in (checkpoint, average):
        project.test(path, '--out', out := project.root / 'out.pkl').ok()
        found.append([each['pred_score'] for each in pickle.loads(out.read_bytes())])
    assert_close(*found, atol=0, rtol=0)


def test_transfer_takes_the_average_and_works_across_class_counts(finished, project_of):
    given, project = finished('cls')[0].last, project_of('cls')
    for split in ('train', 'val'):
        (project.data / split / 'star').mkdir()
    options = ['model.head.num_classes=4', 'optim_wrapper.optimizer.lr=0']
    out = project.train('--pretrained', given, options=options).ok().out
    assert re.search(r'whole backbone .*; neck: loaded; head: new\.', out)
    before, after = read_checkpoint(given), read_checkpoint(project.last)
    assert not torch.equal(before['state_dict'][KEY], before['ema_state_dict'][f'module.{KEY}'])
    assert torch.equal(after['state_dict'][KEY], before['state_dict'][KEY])


def test_resuming_goes_on_from_the_raw_weights(finished, project_of):
    given, project = finished('cls')[0].last, project_of('cls')
    options = ['optim_wrapper.optimizer.lr=0', 'train_cfg.max_epochs=3']
    project.train('--resume', given, options=options).ok()
    raw = [
        read_checkpoint(each)['ema_state_dict'] for each in (given, project.work / 'epoch_3.pth')
    ]
    assert torch.equal(raw[0][f'module.{KEY}'], raw[1][f'module.{KEY}'])
    assert raw[1]['steps'] == 9
