import pytest

from lct_mm.checkpoints.io import read_checkpoint


def rate(path):
    return read_checkpoint(path)['optimizer']['param_groups'][0]['lr']


@pytest.mark.parametrize(
    'change',
    ['train_cfg.max_epochs=4', 'optim_wrapper.optimizer.lr=1e-4', 'train_dataloader.batch_size=6'],
)
def test_a_resumed_run_follows_a_changed_config(project_of, change):
    resumed, straight = project_of('cls'), project_of('cls', '2')
    resumed.train().ok()
    options = ['train_cfg.max_epochs=4', change]
    assert "Following the config's" in resumed.train('--resume', options=options).ok().out
    straight.train(options=options).ok()
    ours, theirs = (project.work / 'epoch_3.pth' for project in (resumed, straight))
    assert rate(ours) == pytest.approx(rate(theirs))
    assert rate(ours) > 1e-5


def test_a_run_that_is_shorter_than_its_warm_up_goes_through_its_schedule(finished):
    project, result = finished('seg')  # 4 steps, where the warm-up has 1,500
    assert rate(project.work / 'epoch_1.pth') == pytest.approx(6e-5 / 2)
    assert 'Following' not in result.out


def test_a_resumed_run_takes_a_new_weight_decay(trained):
    trained.last.unlink()
    trained.train('--resume', options=['optim_wrapper.optimizer.weight_decay=0.5']).ok()
    assert read_checkpoint(trained.last)['optimizer']['param_groups'][0]['weight_decay'] == 0.5
