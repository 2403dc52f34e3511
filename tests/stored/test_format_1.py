"""What users stored with format 1 opens whole. make_format_1.py wrote the files."""

import json
from pathlib import Path

from helpers import snapshot
from mmengine import Config
from stored_helpers import best, check_predictions, check_score, each_task

import lct_mm
from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.common.config_tree import differences
from lct_mm.configuration.building import build_inference_model
from lct_mm.configuration.reading import read_config

ARCHIVE = 'format_1.tar.xz'


@each_task
def test_a_work_directory_and_its_checkpoint_predict_as_they_did(task, cli):
    check_predictions(cli, task, f'{task}_finished')
    check_predictions(cli, task, best(task))
    check_predictions(cli, task, f'{task}.py', best(task))  # trained with --image-size


@each_task
def test_a_stripped_checkpoint_asks_for_its_config_and_can_be_stripped_anew(task, cli):
    cli('predict', f'{task}_stripped.pth', 'photos').refused('its config')
    check_predictions(cli, task, f'{task}_finished/{task}.py', f'{task}_stripped.pth')
    lct_mm.strip_checkpoint(best(task), 'new.pth')
    check_predictions(cli, task, 'new.pth')


@each_task
def test_a_work_directory_scores_what_it_did(task, cli):
    check_score(cli, task, f'{task}_finished')


@each_task
def test_an_unfinished_run_resumes_with_the_flags_that_it_had(task, cli):
    work = Path(f'{task}_unfinished')
    before = Config.fromfile(work / f'{task}.py')
    out = cli('train', f'{task}.py', '--work-dir', work, '--resume').ok().out
    assert 'resumed epoch: 1' in out
    assert 'Following' not in out
    assert f'Resuming with the settings in {work}' in out
    assert read_checkpoint(work / 'epoch_2.pth')['meta']['lct_mm']['finished']
    after = Config.fromfile(work / f'{task}.py')
    for key in ('model', 'train_dataloader', 'test_dataloader', 'optim_wrapper', 'train_cfg'):
        assert {path[-1] for path in differences(before[key], after[key])} <= {'imdecode_backend'}


@each_task
def test_a_config_from_new_trains(task, cli):
    out = cli('train', f'{task}.py', '--data-root', f'data/{task}', '--epochs', 1).ok().out
    assert 'The last validation' in out


def test_a_config_from_adapt_builds():
    model = build_inference_model(read_config('adapted.py'))
    assert model.neck.in_channels == list(model.backbone.out_channels) == [36, 72, 108, 144]


def test_a_comparison_goes_on_without_training_again(cli):
    def means():
        (table,) = json.loads(Path('comparison/comparison.json').read_text())['tables']
        return [(row['model'], row['seeds'], row['mean']) for row in table['rows']]

    before = means()
    weights = {k: v for k, v in snapshot(Path('comparison')).items() if k.suffix == '.pth'}
    command = 'compare cls.py --data-root data/cls --seeds 0 1 --epochs 1 --out-dir comparison'
    assert 'Training on' not in cli(*command.split()).ok().out
    assert means() == before
    assert weights.items() <= snapshot(Path('comparison')).items()
