"""What users stored with format 1 opens whole. make_archive.py wrote the files."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import snapshot
from mmengine import Config
from PIL import Image

import lct_mm
from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.configuration.building import build_inference_model
from lct_mm.configuration.reading import read_config

each_task = pytest.mark.parametrize('task', ['cls', 'det', 'seg'])


@pytest.fixture(scope='module')
def unpacked(tmp_path_factory):
    with tarfile.open(Path(__file__).with_name('files.tar.xz')) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp('format_1'), filter='data')
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(unpacked, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(unpacked, tmp_path / 'copy'))


def best(task):
    return next(Path(f'{task}_finished').glob('best_*'))


def check_predictions(cli, task, *model):
    cli('predict', *model, 'photos', '--score-thr', 0, '--overwrite').ok()
    folders = Path(f'{task}_predictions'), Path('predictions')
    old, new = (json.loads((each / 'predictions.json').read_text()) for each in folders)
    assert (new['format_version'], new['classes']) == (old['format_version'], old['classes'])
    for before, now in zip(old['images'], new['images'], strict=True):
        assert now.keys() >= before.keys()
        if task == 'seg':
            masks = [np.asarray(Image.open(each / before['mask'])) for each in folders]
            assert (masks[0] == masks[1]).mean() > 0.999
            continue
        key = 'top' if task == 'cls' else 'detections'
        for expected, found in zip(before[key], now[key], strict=True):
            assert found['class'] == expected['class']
            assert found['score'] == pytest.approx(expected['score'], abs=2e-4)
            assert found.get('box', 0) == pytest.approx(expected.get('box', 0), abs=0.2)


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
    history = read_checkpoint(best(task))['message_hub']['log_scalars']
    metric = dict(cls='accuracy/top1', det='coco/bbox_mAP', seg='mIoU')[task]
    out = cli('test', f'{task}_finished').ok().out
    assert re.search(rf'{metric} +{history[f"val/{metric}"].current():.3f}', out)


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
        assert after[key] == before[key]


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
