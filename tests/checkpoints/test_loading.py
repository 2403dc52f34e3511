from importlib import import_module

import pytest
import torch
import torchvision
from helpers import MICRO, micro, randomize_weights
from mmengine import ConfigDict
from mmengine.registry import init_default_scope
from torch.testing import assert_close

from lct_mm import InputError, LcT
from lct_mm.checkpoints.io import read_checkpoint

HOSTS = {
    'mmpretrain': dict(
        type='ImageClassifier',
        head=dict(type='LinearClsHead', num_classes=3, in_channels=20),
        init_cfg=dict(type='TruncNormal', layer=['Conv2d', 'Linear']),
    ),
    'mmdet': dict(
        type='RetinaNet',
        neck=None,
        bbox_head=dict(type='RetinaHead', num_classes=3, in_channels=20),
    ),
    'mmseg': dict(
        type='EncoderDecoder',
        decode_head=dict(type='FCNHead', in_channels=20, channels=8, num_classes=3),
    ),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / 'weights.pth'


def pretrained(path, **more):
    return dict(type='Pretrained', checkpoint=str(path), **more)


def as_classifier(state, prefix='backbone.'):
    whole = {prefix + key: value for key, value in state.items()}
    return {'state_dict': {**whole, 'head.fc.weight': torch.zeros(3, 20)}}


@pytest.mark.parametrize('library', HOSTS)
def test_the_whole_models_init_weights_keeps_every_loaded_value(library, path):
    state = {key: torch.full_like(value, 0.123) for key, value in micro().state_dict().items()}
    torch.save(as_classifier(state), path)
    init_default_scope(library)
    backbone = dict(type='LcT', arch=MICRO, init_cfg=pretrained(path))
    model = import_module(f'{library}.registry').MODELS.build(
        ConfigDict(HOSTS[library], backbone=backbone)
    )
    model.init_weights()
    model.init_weights()
    assert_close(dict(model.backbone.state_dict()), state, atol=0, rtol=0)


@pytest.mark.parametrize(
    ('pack', 'options'),
    [
        (lambda state: state, {}),
        (as_classifier, {}),
        (as_classifier, dict(prefix='backbone')),
        (as_classifier, dict(prefix='backbone.')),
        (lambda state: as_classifier(state, 'module.backbone.'), {}),
        (lambda state: as_classifier(state, 'student.'), dict(prefix='student.')),
    ],
)
def test_every_usual_layout_loads_whole(pack, options, path):
    state = randomize_weights(micro()).state_dict()
    torch.save(pack(state), path)
    model = micro(init_cfg=[pretrained(path, **options), dict(type='Normal', layer='Conv2d')])
    model.init_weights()
    assert_close(model.state_dict(), state, atol=0, rtol=0)


def test_a_backbone_of_fewer_stages_takes_its_part(path):
    whole = randomize_weights(micro())
    torch.save(whole.state_dict(), path)
    model = micro(out_indices=(1,), init_cfg=pretrained(path))
    model.init_weights()
    assert_close(model.stages[1].state_dict(), whole.stages[1].state_dict())


def test_init_cfg_of_another_kind_applies():
    model = micro(init_cfg=dict(type='Constant', layer='Conv2d', val=2))
    model.init_weights()
    assert (model.stem[0].conv.weight == 2).all()


@pytest.mark.parametrize(
    ('content', 'message'),
    [
        (lambda: LcT('small').state_dict(), 'differ in shape.*same backbone and size'),
        (lambda: torchvision.models.resnet18().state_dict(), 'another kind of model'),
        (lambda: LcT('base', out_indices=2).state_dict(), 'lacks stages.3'),
        (lambda: {**LcT('base').state_dict(), 'pos_embed': torch.zeros(1)}, 'holds pos_embed'),
        (lambda: {'epoch': 3}, 'holds no weights'),
    ],
)
def test_a_wrong_checkpoint_is_refused_and_changes_nothing(content, message, path):
    torch.save(content(), path)
    model = LcT('base', init_cfg=pretrained(path))
    before = model.stem[0].conv.weight.clone()
    with pytest.raises(InputError, match=message):
        model.init_weights()
    assert torch.equal(model.stem[0].conv.weight, before)


@pytest.mark.parametrize('share', [0, 0.001, 0.5, 0.999])
def test_a_truncated_file(share, path):
    torch.save(micro().state_dict(), path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match='truncated'):
        micro(init_cfg=pretrained(path)).init_weights()


def test_a_missing_file_a_wrong_prefix_and_a_leftover_zoo_name(path):
    with pytest.raises(InputError, match='no checkpoint file'):
        micro(init_cfg=pretrained(path)).init_weights()
    torch.save(micro().state_dict(), path)
    with pytest.raises(InputError, match='Leave the prefix out'):
        micro(init_cfg=pretrained(path, prefix='backbone.')).init_weights()
    with pytest.raises(InputError, match='init_cfg=None'):
        micro(init_cfg=pretrained('torchvision://resnet50')).init_weights()


def test_a_url(path, url):
    state = randomize_weights(micro()).state_dict()
    torch.save(state, path)
    model = micro(init_cfg=pretrained(url))
    model.init_weights()
    assert_close(model.state_dict(), state)


def test_a_bad_download_is_fetched_again_and_a_good_one_is_kept(path, url):
    path.write_text('<html>Sign in</html>')
    with pytest.raises(InputError, match='not a checkpoint'):
        read_checkpoint(url)
    torch.save(dict(weight=torch.ones(1)), path)
    read_checkpoint(url)
    (cached,) = path.parent.glob('cache/**/*.pth')
    cached.write_bytes(cached.read_bytes()[:100])
    read_checkpoint(url)
    path.unlink()
    assert read_checkpoint(url)['state_dict']['weight'] == 1
