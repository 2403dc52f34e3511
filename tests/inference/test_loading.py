"""A work directory or a checkpoint is enough, and a stranger's checkpoint runs no code."""

import json
import shutil
import sys
from functools import partial

import pytest
import torch
from helpers import AS_FOCUS
from mmengine import load

import lct_mm
from lct_mm import InputError
from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.configuration.image_size import input_side
from lct_mm.configuration.model_spec import from_spec, to_spec
from lct_mm.configuration.origins import SAVED_HEADER
from lct_mm.configuration.reading import read_config
from lct_mm.inference.loading import open_model

each_task = pytest.mark.parametrize('task', ['cls', 'det', 'seg'])


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scores(result):
    return [line for line in result.ok().out.splitlines() if line.startswith('  ')]


@each_task
def test_every_form_of_a_model_predicts_and_scores_alike(task, finished, cli, tmp_path):
    project = finished(task)[0]
    work = shutil.copytree(project.work, tmp_path / 'moved')
    (best,) = work.glob('best_*')
    lct_mm.strip_checkpoint(best, 'stripped.pth')
    image, found, scored = next(project.data.rglob('*.jpg')), [], []
    singly = '--cfg-options', 'test_dataloader.batch_size=1'  # other batches round differently
    for model in ([project.config, best], [work], [best], ['stripped.pth']):
        cli('predict', *model, image, '--score-thr', 0, '--overwrite').ok()
        found.append(json.loads((tmp_path / 'predictions/predictions.json').read_text()))
        scored.append(scores(cli('test', *model, '--data-root', project.data, *singly))[0])
    assert found == found[:1] * 4
    assert scored == scored[:1] * 4
    assert scores(cli('test', best, *singly))[0] == scored[0]
    cli('test', 'stripped.pth').refused('--data-root')


@each_task
def test_a_checkpoint_carries_its_own_scores_and_no_python(task, finished):
    project, result = finished(task)
    lct_mm.strip_checkpoint(project.last, 'stripped.pth')
    for path in (project.last, 'stripped.pth'):
        name, value = next(iter(read_checkpoint(path)['meta']['lct_mm']['scores'].items()))
        assert f'  {name:<26}{value:.3f}' in result.out
    assert read_checkpoint(next(project.work.glob('best_*')))['meta']['lct_mm']['scores']
    assert b'dict(' not in project.last.read_bytes()


def test_a_checkpoint_that_was_not_validated_claims_no_score(project):
    project.train(options=['train_cfg.val_interval=2']).ok()
    assert read_checkpoint(project.work / 'epoch_1.pth')['meta']['lct_mm']['scores'] == {}


def test_groups_benchmark_and_export_take_a_model_alone(project_of, cli):
    project = project_of('cls')
    project.extend_config(AS_FOCUS)
    project.train('--epochs', 1).ok()
    weights = project.work / 'epoch_1.pth'
    assert 'stage 1, block 1' in cli('groups', project.work).ok().out
    out = cli('benchmark', project.work, weights, '--rounds', 3, '--modes', 'deploy').ok().out
    assert out.count('64×64') == 2
    pytest.importorskip('onnxscript')
    assert 'random' not in cli('export', weights, '-o', 'model.onnx').ok().out


def test_what_is_no_model(first_run, cli, tmp_path):
    project = first_run[0]
    cli('test', project.config).refused('no weights', 'checkpoint')
    cli('test', project.data).refused('no work directory')
    cli('test', project.work, project.last).refused('more than one model')
    cli('predict', project.config, project.last).refused('No image')
    torch.save(read_checkpoint(project.last)['state_dict'], 'bare.pth')
    cli('test', 'bare.pth').refused('its config')


def put(*path):
    def edit(spec):
        for key in path[:-2]:
            spec = spec[key]
        spec[path[-2]] = path[-1]

    return edit


@pytest.mark.parametrize(
    'edit',
    [
        put('model', 'neck', dict(type='os.mkdir', path='ran')),
        put('model', 'neck', dict(type='planted')),
        put('model', 'neck', dict(type='planted.Neck')),
        put('model', 'neck', dict(type='mmdet.planted')),
        put('model', 'neck', '_scope_', 'planted'),
        put('model', 'test_cfg', 'nms', 'type', "__import__('os').mkdir('ran')"),
        put('model', 'backbone', 'init_cfg', dict(type='Pretrained', checkpoint='a.pth')),
        put('model', dict(type='KnowledgeDistillationSingleStageDetector', teacher_config='a')),
        put('model', dict(type='mmpretrain.HuggingFaceClassifier', model_name='planted')),
        put('pipeline', 1, dict(type='os.mkdir', path='ran')),
        put('library', 'planted'),
        put('model', 'planted'),
    ],
)
def test_a_strangers_checkpoint_builds_only_registered_types(
    edit, first_run, tmp_path, monkeypatch
):
    (tmp_path / 'planted.py').write_text("import os; os.mkdir('ran')")
    monkeypatch.syspath_prepend(tmp_path)
    checkpoint = read_checkpoint(first_run[0].last)
    edit(checkpoint['meta']['lct_mm']['spec'])
    torch.save(checkpoint, 'theirs.pth')
    with pytest.raises(InputError, match='cannot be opened alone'):
        open_model('theirs.pth')
    assert not (tmp_path / 'ran').exists()
    assert 'planted' not in sys.modules


def test_neither_config_text_nor_a_config_beside_a_checkpoint_is_run(first_run, tmp_path):
    attack = "__import__('os').mkdir('ran')"
    (tmp_path / 'my.py').write_text(f'{SAVED_HEADER}\n{attack}')
    checkpoint = read_checkpoint(first_run[0].last)
    checkpoint['meta']['lct_mm']['spec']['custom_imports'] = dict(imports=['planted'])
    torch.save(checkpoint, 'theirs.pth')
    assert 'custom_imports' not in open_model('theirs.pth').cfg
    checkpoint['meta'].update(cfg=f'model = {attack}', lct_mm=dict(format_version=1))
    torch.save(checkpoint, 'theirs.pth')
    with pytest.raises(InputError, match='its config'):
        open_model('theirs.pth')
    assert not (tmp_path / 'ran').exists()


@pytest.mark.parametrize(
    'name',
    [
        *('lct_base_imagenet', 'ssdlite_focus_swin_tiny_coco', 'deeplabv3_focus_lct_small_vocaug'),
        *('ssdlite_lct_tiny_bccd', 'segformer_lct_tiny_camvid'),
        'mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py',
        'mmdet::yolox/yolox_nano_8xb8-300e_coco.py',
        'mmdet::detr/detr_r18_8xb2-500e_coco.py',
        'mmseg::upernet/upernet_r18_4xb4-80k_ade20k-512x512.py',
        'mmpretrain::convnext/convnext-tiny_32xb128_in1k.py',
    ],
)
def test_shipped_and_stock_models_pass_as_a_strangers(name):
    cfg = read_config(name)
    restored = from_spec(to_spec(cfg), name)
    assert restored.model.type == cfg.model.type
    assert input_side(restored.test_dataloader) == input_side(cfg.test_dataloader)


def test_a_classifier_is_tested_at_its_trained_size_unless_told(project_of):
    project = project_of('cls')
    project.train('--image-size', 96).ok()
    model = [project.config, project.last]
    assert input_side(open_model(model).cfg.test_dataloader) == 96
    for each in (model, project.last, project.work):
        assert input_side(open_model(each, image_size=128).cfg.test_dataloader) == 128
    assert '--image-size 96' in project.test(project.last).ok().out
    assert (
        'images of 96 pixels, and now gets 64'
        in project.test(project.last, '--image-size', 64).ok().out
    )


def test_a_detector_keeps_its_anchors_at_another_size(first_run):
    model = open_model(first_run[0].work, image_size=320).build()
    anchors = model.bbox_head.prior_generator
    assert (anchors.base_sizes[0], anchors.strides[-1]) == (12, (107, 107))


def test_a_one_channel_model_without_a_visualiser_predicts_what_it_tests(project_of):
    project = project_of('cls')
    project.extend_config("""
visualizer = None
model['backbone']['in_channels'] = 1
model['data_preprocessor'] = dict(mean=[120.0], std=[60.0], to_rgb=False)
def grey(pipeline):
    return dict(pipeline=[dict(pipeline[0], color_type='grayscale'), *pipeline[1:]])
train_dataloader['dataset'] = grey(_base_.train_pipeline)
val_dataloader = test_dataloader = dict(dataset=grey(_base_.test_pipeline))""")
    project.train('--epochs', 1).ok()
    weights = project.work / 'epoch_1.pth'
    project.test(weights, '--out', 'tested.pkl').ok()
    project.predict(weights, project.data / 'val').ok()
    predicted = json.loads((project.root / 'out/predictions.json').read_text())['images']
    tested = [each['pred_score'].max().item() for each in load('tested.pkl')]
    assert [each['top'][0]['score'] for each in predicted] == pytest.approx(tested, abs=2e-4)


def test_the_libraries_own_loaders_check_as_ours_do(trained, finished):
    from mmdet.apis import DetInferencer, init_detector
    from mmpretrain import get_model

    trained.extend_config("model['bbox_head']['anchor_generator'] = dict(min_sizes=[8] * 6)")
    for open_detector in (DetInferencer, init_detector):
        with pytest.raises(InputError, match='anchors'):
            open_detector(str(trained.config), str(trained.last), device='cpu')
    classifier = finished('cls')[0]
    arguments = dict(model=str(classifier.config), pretrained=str(classifier.last))
    with pytest.raises(InputError, match='differ in shape'):
        get_model(**arguments, head=dict(num_classes=9))
    assert not get_model(**arguments, head=None).with_head


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, 'conv'), reason='an older PyTorch')
def test_fp32_is_not_rounded_and_the_users_setting_returns(finished, monkeypatch, request):
    project, seen, convolve = finished('cls')[0], [], torch.nn.Conv2d.forward
    model, switch = lct_mm.load(project.work, 'cpu'), torch.backends.mkldnn.conv
    request.addfinalizer(partial(setattr, switch, 'fp32_precision', switch.fp32_precision))
    switch.fp32_precision = 'bf16'

    def forward(conv, x):
        seen.append(switch.fp32_precision)
        return convolve(conv, x)

    monkeypatch.setattr(torch.nn.Conv2d, 'forward', forward)
    model(next(project.data.rglob('*.jpg')))
    assert (set(seen), switch.fp32_precision) == ({'ieee'}, 'bf16')
