"""What users stored with format 2 opens whole. make_format_2.py wrote the files."""

import json
from pathlib import Path

import pytest
from mmengine import Config
from stored_helpers import best, check_predictions, check_score, each_task
from stored_pins import describe_data

from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.common.config_tree import differences
from lct_mm.configuration.building import build_inference_model
from lct_mm.configuration.reading import read_config

ARCHIVE = 'format_2.tar.xz'


@pytest.fixture(autouse=True)
def pinned(in_a_copy):
    """The configs name the folder that they were written in. The copy takes its place."""
    pinned = json.loads(Path('pinned.json').read_text())
    for config in Path().rglob('*.py'):
        config.write_text(config.read_text().replace(pinned['folder'], Path.cwd().as_posix()))
    return pinned


@each_task
def test_a_config_from_new_keeps_its_splits_and_its_preprocessing(task, pinned):
    found = describe_data(f'{task}.py')
    for split, images in pinned['data'][task].items():
        assert found[split].keys() == images.keys()
        for name, expected in images.items():
            assert found[split][name]['shape'] == expected['shape']
            assert found[split][name]['thumbnail'] == pytest.approx(expected['thumbnail'], abs=1)


@each_task
def test_a_config_from_new_trains_and_leaves_each_image_on_its_side(task, cli):
    before = json.loads(Path(f'{task}_splits.json').read_bytes())
    assert 'The last validation' in cli('train', f'{task}.py', '--epochs', 1).ok().out
    after = json.loads(Path(f'{task}_splits.json').read_bytes())
    assert all(after[split].keys() == before[split].keys() for split in ('train', 'val', 'test'))


@each_task
def test_a_work_directory_and_its_checkpoints_predict_as_they_did(task, cli):
    check_predictions(cli, task, f'{task}_finished')
    check_predictions(cli, task, best(task))
    check_predictions(cli, task, f'{task}.py', best(task))
    check_predictions(cli, task, f'{task}_stripped.pth')


@each_task
def test_an_onnx_file_predicts_as_it_did(task, cli):
    pytest.importorskip('onnxruntime')
    check_predictions(cli, task, f'{task}.onnx', stored='onnx_predictions')


@each_task
def test_a_work_directory_and_its_checkpoints_score_what_they_did(task, cli):
    check_score(cli, task, f'{task}_finished')
    check_score(cli, task, f'{task}_stripped.pth', '--data-root', f'data/{task}')


@each_task
def test_an_unfinished_run_resumes_with_the_settings_that_it_had(task, cli):
    work = Path(f'{task}_unfinished')
    before = Config.fromfile(work / f'{task}.py')
    out = cli('train', f'{task}.py', '--work-dir', work, '--resume').ok().out
    assert 'resumed epoch: 1' in out
    assert 'Changed since' not in out
    assert read_checkpoint(work / 'epoch_2.pth')['meta']['lct_mm']['finished']
    after = Config.fromfile(work / f'{task}.py')
    for key in ('model', 'train_dataloader', 'test_dataloader', 'optim_wrapper', 'train_cfg'):
        assert {path[-1] for path in differences(before[key], after[key])} <= {'imdecode_backend'}
    assert after.train_dataloader.dataset.pipeline[0].imdecode_backend == 'lct_mm'
    assert after.fast_training and after.short_run_corrections


def test_a_config_from_adapt_has_the_settings_that_it_had(pinned):
    cfg = read_config('adapted.py')
    # What the old release did unasked is now stated.
    stated = {path[-1] for path in differences(pinned['adapted'], cfg.to_dict())}
    assert stated == {'imdecode_backend', 'precision', 'fast_training', 'short_run_corrections'}
    assert cfg.test_dataloader.dataset.pipeline[0].imdecode_backend == 'lct_mm'
    assert build_inference_model(cfg).neck.in_channels == [36, 72, 108, 144]
