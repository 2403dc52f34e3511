"""The libraries' own ways in."""

import pytest
import torch
from helpers import REPO
from modelindex import load

import lct_mm
from lct_mm.bench.speed.candidates import resolve_candidate
from lct_mm.bench.speed.measure import macs
from lct_mm.configuration.shipped import shipped_configs, shipped_folder


@pytest.fixture(scope='module')
def index():
    return {model.name: model for model in load(str(REPO / 'model-index.yml')).models}


def test_the_index_lists_every_config_and_claims_nothing(index):
    listed = {name: shipped_folder() / model.config for name, model in index.items()}
    assert listed == shipped_configs()
    assert not any(model.results or model.weights for model in index.values())


@pytest.mark.parametrize('name', ['focus_lct_small_imagenet', 'ssdlite_lct_tiny_coco'])
def test_its_sizes_are_current(name, index):
    model, metadata = (
        (candidate := resolve_candidate(name)).model.build(),
        index[name].metadata.data,
    )
    assert metadata['Parameters'] == sum(each.numel() for each in model.parameters())
    assert metadata['FLOPs'] == macs(model, candidate.own_size(model))


def test_mmpretrain_knows_our_classifiers_by_name():
    import mmpretrain

    assert mmpretrain.get_model('lct_tiny_imagenet')(torch.zeros(1, 3, 32, 32)).shape == (1, 1000)
    assert 'focus_swin_tiny_imagenet' in mmpretrain.list_models('focus_*')


@pytest.mark.parametrize('task', ['cls', 'det', 'seg'])
def test_each_inferencer_agrees_with_predict_on_a_stripped_checkpoint(task, finished, tmp_path):
    project, weights = finished(task)[0], tmp_path / 'shared.pth'
    lct_mm.strip_checkpoint(project.last, weights)
    assert weights.stat().st_size < project.last.stat().st_size / 2
    assert project.root.name.encode() not in weights.read_bytes()
    project.test(weights, '--work-dir', tmp_path).ok()

    image, config = next(project.data.rglob('*.jpg')), str(project.config)
    ours = lct_mm.load([config, project.last], 'cpu', score_thr=0)(image).to_dict()
    if task == 'cls':
        from mmpretrain import ImageClassificationInferencer

        (theirs,) = ImageClassificationInferencer(config, str(weights), 'cpu')(str(image))
        assert theirs['pred_class'] == ours['top'][0]['class']
        assert theirs['pred_score'] == pytest.approx(ours['top'][0]['score'], abs=1e-3)
    elif task == 'det':
        from mmdet.apis import DetInferencer

        (theirs,) = DetInferencer(config, str(weights), 'cpu')(str(image))['predictions']
        scores = [each['score'] for each in ours['detections']]
        assert theirs['scores'] == pytest.approx(scores, abs=1e-3)
    else:
        from mmseg.apis import MMSegInferencer

        theirs = MMSegInferencer(config, str(weights), device='cpu')(str(image))['predictions']
        for region in ours['regions']:
            assert (theirs == region['label']).sum() == pytest.approx(region['pixels'], abs=50)


def test_tensorboard_is_a_flag_away(project_of):
    project = project_of('cls')
    result = project.train('--tensorboard', '--epochs', 1)
    if lct_mm.upstream.installed('tensorboard'):
        (events,) = project.work.glob('*/vis_data/events.out.tfevents.*')
        assert b'accuracy/top1' in events.read_bytes()
    else:
        result.refused('pip install tensorboard')
