"""A resumed run keeps its own options, and names what has changed."""

import shutil

import pytest
from mmengine import Config

from lct_mm.checkpoints.io import read_checkpoint


@pytest.fixture
def stopped(project_of):
    """A run with flags, stopped after the first of its two epochs."""
    project = project_of('cls')
    flags = ('--image-size', 96, '--lr', 0.01, '--epochs', 2)
    project.train(*flags, options=['model.backbone.drop_path_rate=0.2']).ok()
    project.last.unlink()
    return project


def saved(project):
    return Config.fromfile(project.work / 'my.py')


def test_flags_need_not_be_repeated(stopped, cli):
    before = saved(stopped).to_dict()
    for model in ([stopped.config, '--work-dir', stopped.work], [stopped.work]):
        out = cli('train', *model, '--resume').ok().out
        assert "the run's own" in out
        assert '--image-size 96' in out
        assert 'Changed' not in out
        assert 'Following' not in out
        assert saved(stopped).to_dict() == before
        stopped.last.unlink()


def test_a_flag_that_differs_takes_effect_is_named_and_stays(stopped):
    out = stopped.train('--resume', '--lr', 0.02).ok().out
    assert "--lr 0.02 replaces the run's --lr 0.01" in out
    assert 'learning rate 0.02.' in out
    out = stopped.train('--resume', options=['train_cfg.max_epochs=3']).ok().out
    assert 'learning rate 0.02.' in out
    assert 'Epoch(train) [3]' in out
    assert saved(stopped).train_dataloader.dataset.pipeline[1].scale == 96
    assert saved(stopped).model.backbone.drop_path_rate == 0.2


def test_an_edited_config_takes_effect_and_is_named(stopped):
    stopped.extend_config("optim_wrapper['optimizer'] = dict(weight_decay=0.5)")
    out = stopped.train('--resume').ok().out
    assert 'Changed since the run was saved: optim_wrapper.optimizer.weight_decay.' in out
    assert read_checkpoint(stopped.last)['optimizer']['param_groups'][0]['weight_decay'] == 0.5


def test_a_checkpoint_brings_its_runs_options_into_another_folder(stopped, project_of):
    other = project_of('cls', '2')
    other.train('--resume', stopped.work / 'epoch_1.pth').ok()
    assert saved(other).train_dataloader.dataset.pipeline[1].scale == 96


@pytest.mark.parametrize(
    'option', ['filename_tmpl=step-{:03d}.ckpt', 'filename_tmpl=kept/e{}.pth', 'out_dir=elsewhere']
)
def test_checkpoints_are_found_under_any_name_and_folder(option, project, cli, monkeypatch):
    monkeypatch.chdir(project.root)
    project.train('--epochs', 1, options=[f'default_hooks.checkpoint.{option}']).ok()
    assert 'resumed epoch: 1' in project.train('--resume', '--epochs', 2).ok().out
    assert 'best_' in cli('test', project.work).ok().out


def test_a_name_without_the_step_is_refused_before_training(project):
    result = project.train(options=['default_hooks.checkpoint.filename_tmpl=last.pth'])
    assert 'Training on' not in result.refused('filename_tmpl').out


def test_resuming_from_a_url(url, tmp_path, first_run, project):
    shutil.copy(first_run[0].work / 'epoch_1.pth', tmp_path / 'weights.pth')
    assert 'resumed epoch: 1' in project.train('--resume', url).ok().out
