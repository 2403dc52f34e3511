"""The timetable lists what a run really does, and the time left and the dry run count all of it."""

import itertools
from pathlib import Path

import pytest
from helpers import snapshot
from mmengine.hooks import Hook

import lct_mm
from lct_mm.apis.train import configure_run
from lct_mm.configuration.options import TrainOptions
from lct_mm.engine.launch import training_runner

STEP_SECONDS, VALIDATION_BATCH_SECONDS = 100, 70


class Recorder(Hook):
    """Records a run's work, and moves a clock on which only steps and validation take time."""

    priority = 'HIGHEST'

    def __init__(self):
        self.now, self.validations, self.validation_batches, self.etas = 1.0, [], 0, []

    def before_val(self, runner):
        self.validations.append(runner.iter)

    def before_val_iter(self, runner, batch_idx, data_batch=None):
        self.validation_batches += 1
        self.now += VALIDATION_BATCH_SECONDS

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.etas.append((self.last_step_end, runner.message_hub.get_info('eta')))

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.now += STEP_SECONDS
        self.last_step_end = self.now

    last_step_end = None


@pytest.fixture
def recorder(monkeypatch):
    recorder = Recorder()
    for module in ('engine.hooks.time_left', 'engine.rehearsal', 'apis.train'):
        monkeypatch.setattr(f'lct_mm.{module}.monotonic', lambda: recorder.now)
    register = lct_mm.LcTRunner.register_hooks

    def register_with_recorder(runner, *args, **kwargs):
        register(runner, *args, **kwargs)
        runner.register_hook(recorder)

    monkeypatch.setattr(lct_mm.LcTRunner, 'register_hooks', register_with_recorder)
    return recorder


def run(project, settings):
    options = TrainOptions(data_root=project.data, cfg_options=settings)
    runner = training_runner(configure_run(project.config, options, project.work)[0], None)
    runner.train()
    return runner


@pytest.mark.parametrize(
    ('task', 'settings'),
    [
        ('cls', {'train_cfg.max_epochs': 5, 'train_cfg.val_interval': 2}),
        ('det', {'train_cfg': dict(max_epochs=5, val_interval=3, dynamic_intervals=[(5, 1)])}),
        ('det', {'train_cfg': dict(max_epochs=4, val_begin=3)}),
        ('voc', {'train_cfg.val_interval': 8, 'starts_from': None}),
    ],
)
def test_the_timetable_is_what_the_run_does(project_of, recorder, task, settings):
    project = project_of(task)
    runner = run(project, {**settings, 'default_hooks.checkpoint.max_keep_ckpts': -1})
    work = runner.timetable.work_from(0)
    assert recorder.validations == runner.timetable.validation_steps
    assert recorder.validation_batches == work.validation_passes * len(runner.val_dataloader)
    saved = itertools.chain(project.work.glob('epoch_*'), project.work.glob('iter_*'))
    assert len(list(saved)) == work.checkpoints


def test_a_short_run_scores_the_raw_weights_only_at_its_end(project_of):
    history = run(project_of('cls'), {'train_cfg.max_epochs': 3}).message_hub.log_scalars
    assert len(history['val/accuracy/top1'].data[0]) == 3
    assert len(history['val/accuracy/top1_origin'].data[0]) == 1


def test_the_time_left_includes_the_validations(project, recorder):
    runner = run(project, {'train_cfg.max_epochs': 4, 'val_dataloader.batch_size': 1})
    said_at, eta = recorder.etas[2 * len(runner.train_dataloader) - 1]
    real = recorder.now - said_at
    assert real > 1.5 * STEP_SECONDS * (2 * len(runner.train_dataloader) + 1)
    # The recorder's clock stands still while BatchNorm's statistics are measured.
    statistics = 9 * STEP_SECONDS / 3
    assert eta == pytest.approx(real + statistics)


@pytest.mark.parametrize('task', ['cls', 'det', 'voc'])
def test_a_dry_run_projects_the_run_and_leaves_nothing(project_of, recorder, task):
    project = project_of(task)
    settings = {'val_dataloader.batch_size': 1, 'starts_from': None}
    flags = dict(work_dir=project.work, data_root=project.data, cfg_options=settings, epochs=6)
    before = snapshot(project.root), sorted(project.root.iterdir())
    projection = lct_mm.train(project.config, dry_run=True, **flags)
    assert (snapshot(project.root), sorted(project.root.iterdir())) == before

    rehearsed, started = len(recorder.etas), recorder.now
    lct_mm.train(project.config, **flags)
    assert projection.steps == len(recorder.etas) - rehearsed > rehearsed
    assert 3600 * projection.hours == pytest.approx(recorder.now - started)
    kept = sum(path.stat().st_size for path in project.work.glob('*.pth'))
    assert 0.99 * kept <= projection.disk_bytes <= 1.6 * kept
    if Path('/proc/self/status').exists():
        assert projection.memory_bytes > 10**8


def test_a_dry_run_meets_an_earlier_run_as_the_real_one_would(trained):
    before = snapshot(trained.root)
    trained.train('--dry-run').refused('--resume')
    trained.train('--dry-run', '--resume').refused('has finished')
    out = trained.train('--dry-run', '--resume', options=['train_cfg.max_epochs=5']).ok().out
    assert 'Steps       9,' in out
    assert snapshot(trained.root) == before


def test_a_dry_run_writes_nowhere_else_that_the_config_names(project, monkeypatch):
    elsewhere = project.root / 'elsewhere'
    options = [
        f'default_hooks.checkpoint.out_dir={elsewhere}',
        f'val_evaluator.outfile_prefix={elsewhere}/results',
    ]
    project.extend_config("visualizer = dict(vis_backends=[dict(type='WandbVisBackend')])")
    before = snapshot(project.root)
    assert 'Disk space' in project.train('--dry-run', options=options).ok().out
    assert snapshot(project.root) == before
    assert not elsewhere.exists()


def test_only_a_papers_config_on_shipped_weights_gets_the_caveat():
    def notes(config, **flags):
        return ' '.join(configure_run(config, TrainOptions(**flags))[1])

    assert notes('ssdlite_lct_base_coco').count("the paper's ImageNet training") == 1
    assert 'paper' in notes('deeplabv3_lct_small_coco', pretrained='lct_small')
    assert 'paper' not in notes('ssdlite_lct_base_coco', pretrained='epoch_300.pth')
    assert 'paper' not in notes('lct_base_imagenet')
    assert 'paper' not in notes('ssdlite_lct_tiny_bccd', pretrained='lct_tiny')
