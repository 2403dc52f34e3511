"""The backbones in plain PyTorch, in timm, and in OpenMMLab's other libraries."""

import json

import numpy as np
import pytest
import torch
from helpers import REPO, python
from PIL import Image

import lct_mm
from lct_mm import FocusLcT, LcT
from lct_mm.apis.train import configure_run
from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.configuration.building import build_inference_model
from lct_mm.configuration.options import TrainOptions
from lct_mm.inference.loading import open_model

IMAGE = torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize('kind', [LcT, FocusLcT])
def test_from_pretrained_gives_the_weights_and_their_size(kind):
    backbone = kind.from_pretrained('lct_small', out_indices=(1, 2))
    expected = read_checkpoint('lct_small')['state_dict']['backbone.stem.0.conv.weight']
    assert (backbone.out_channels, backbone.training) == ((96, 144), False)
    assert torch.equal(backbone.stem[0].conv.weight, expected.float())


@pytest.mark.parametrize('channels', [1, 6])
def test_a_grey_image_gives_the_same_maps_in_any_number_of_bands(channels):
    grey = IMAGE[:, :1]
    expected = LcT.from_pretrained('lct_tiny')(grey.expand(1, 3, -1, -1))
    found = LcT.from_pretrained('lct_tiny', in_channels=channels)(grey.expand(1, channels, -1, -1))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


def test_timm_creates_our_classifier():
    timm = pytest.importorskip('timm')
    model = timm.create_model('lct_tiny', pretrained=True).eval()
    ours = open_model('lct_tiny').build()
    torch.testing.assert_close(model(IMAGE), ours(IMAGE), atol=1e-4, rtol=1e-4)
    assert 'focus_lct_base' in timm.list_models('*lct*', pretrained=True)
    assert timm.data.resolve_model_data_config(model)['input_size'] == (3, 224, 224)
    grey = timm.create_model('lct_tiny', pretrained=True, num_classes=7, in_chans=1).eval()
    assert grey(IMAGE[:, :1]).shape == (1, 7)
    grey.reset_classifier(0)
    assert grey(IMAGE[:, :1]).shape == (1, grey.num_features)


def test_timm_gives_our_features_to_another_package():
    smp = pytest.importorskip('segmentation_models_pytorch')
    unet = smp.Unet('tu-lct_tiny', encoder_weights='imagenet', in_channels=4, classes=5)
    assert unet(torch.randn(2, 4, 64, 64)).shape == (2, 5, 64, 64)
    expected = LcT.from_pretrained('lct_tiny', in_channels=4).state_dict()
    found = smp.DeepLabV3Plus('tu-lct_tiny', in_channels=4).encoder.model.backbone.state_dict()
    torch.testing.assert_close(found, expected)


def test_a_timm_backbone_comes_with_its_weights_and_normalisation(monkeypatch):
    timm = pytest.importorskip('timm')
    create, source = timm.create_model, timm.create_model('test_resnet', features_only=True)
    source.pretrained_cfg = dict(mean=(0.5,) * 3, std=(0.5,) * 3)
    monkeypatch.setattr(
        timm,
        'create_model',
        lambda *a, pretrained=False, **k: source if pretrained else create(*a, **k),
    )
    cfg, _ = configure_run('ssdlite_lct_tiny_coco', TrainOptions(backbone='timm:test_resnet'))
    assert cfg.model.data_preprocessor.mean == [127.5] * 3
    model = build_inference_model(cfg)
    model.backbone.init_weights()
    torch.testing.assert_close(model.backbone.model.state_dict(), source.state_dict())


def test_any_library_finds_the_type_in_mmengines_registry():
    result = python("""
import lct_mm
from mmengine.registry import MODELS, Registry
other = Registry('model', parent=MODELS, scope='other')
assert isinstance(other.build(dict(type='LcT')), lct_mm.LcT)
""")
    assert result.returncode == 0, result.stderr


def test_the_documented_mmpose_config_trains(tmp_path):
    if not lct_mm.upstream.installed('mmpose'):
        pytest.skip('needs mmpose')
    folder = tmp_path / 'data/coco'
    for name in ('annotations', 'train2017'):
        (folder / name).mkdir(parents=True)
    random, images, people = np.random.default_rng(0), [], []
    for index in range(4):
        pixels = random.integers(256, size=(96, 96, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f'train2017/{index}.jpg')
        images.append(dict(id=index, file_name=f'{index}.jpg', width=96, height=96))
        points = np.column_stack([random.integers(10, 80, (17, 2)), np.full(17, 2)])
        person = dict(id=index, image_id=index, category_id=1, bbox=[5, 5, 85, 85], area=7225)
        people.append(dict(person, keypoints=points.ravel().tolist(), num_keypoints=17, iscrowd=0))
    labels = dict(images=images, annotations=people, categories=[dict(id=1, name='person')])
    (folder / 'annotations/person_keypoints_train2017.json').write_text(json.dumps(labels))
    page = (REPO / 'docs/backbone.md').read_text('utf-8')
    (config,) = (block for block in page.split('```') if "'mmpose::" in block)
    (tmp_path / 'pose.py').write_text(config.removeprefix('python'))
    code = """
from mmengine import Config
from mmengine.runner import Runner
cfg = Config.fromfile('pose.py')
cfg.merge_from_dict({'train_cfg.max_epochs': 1, 'default_hooks.logger.interval': 1})
cfg.train_dataloader.update(batch_size=2, num_workers=0, persistent_workers=False)
cfg.update(work_dir='run', val_cfg=None, val_dataloader=None, val_evaluator=None)
Runner.from_cfg(cfg).train()
"""
    result = python(code, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert 'Loaded the whole backbone' in result.stdout
    assert 'Epoch(train) [1][2/2]' in result.stdout
