import json
from pathlib import Path

import pytest
import torch
from PIL import Image
from torchvision.transforms.functional import normalize, to_tensor

import lct_mm
from lct_mm import FocusLcT, InputError, LcT
from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.common.backbone_names import SHIPPED_CLASSIFIERS, SHIPPED_WEIGHTS, SIZES

#: Imagenette's classes, which were not among the photos of pretraining, and their ImageNet labels.
LABELS = dict(n01440764=0, n02102040=217, n03028079=497, n03417042=569, n03888257=701)


def photos(sample_data, count):
    folders = {sample_data / 'imagenette/val' / name: label for name, label in LABELS.items()}
    return {path: folders[each] for each in folders for path in sorted(each.iterdir())[:count]}


def batch(sample_data, side):
    paths = list(photos(sample_data, 1))[:2]
    images = [to_tensor(Image.open(path).convert('RGB').resize((side, side))) for path in paths]
    return normalize(torch.stack(images), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def pretrained(kind=LcT, arch='base', checkpoint='auto', **arguments):
    model = kind(arch, init_cfg=dict(type='Pretrained', checkpoint=checkpoint), **arguments)
    model.init_weights()
    return model.eval()


def similarity(a, b):
    return torch.corrcoef(torch.stack([a.float().flatten(), b.float().flatten()]))[0, 1]


def test_the_files_are_small_and_found_by_name():
    assert sum(Path(lct_mm.weights(name)).stat().st_size for name in SHIPPED_WEIGHTS) < 45e6
    with pytest.raises(InputError, match='lct_tiny, lct_small, lct_base'):
        lct_mm.weights('lct_huge')


@pytest.mark.parametrize('name', SHIPPED_CLASSIFIERS)
def test_a_name_alone_says_what_is_in_a_photo(name, cli, sample_data, tmp_path):
    labels = photos(sample_data, 6)
    out = cli('predict', name, *labels, '--out-dir', tmp_path).ok().out
    assert ': tench, Tinca tinca (' in out
    content = json.loads((tmp_path / 'predictions.json').read_text())
    assert content['classes'][497] == 'church, church building'
    found = [each['top'][0]['label'] for each in content['images']]
    assert sum(a == b for a, b in zip(found, labels.values(), strict=True)) >= 6  # chance: 0.03


@pytest.mark.parametrize('arch', SIZES)
def test_auto_loads_the_weights_of_the_backbones_size(arch):
    state = read_checkpoint(f'lct_{arch}')['state_dict']
    for name, tensor in pretrained(arch=arch).state_dict().items():
        assert torch.equal(tensor, state[f'backbone.{name}'].to(tensor.dtype))


@pytest.mark.parametrize('change', [dict(ffn='mlp'), dict(act_cfg=dict(type='ReLU'))])
def test_auto_leaves_an_unusual_backbone_random_but_a_name_is_refused(change, capsys):
    pretrained(arch='tiny', **change)
    assert 'starts random' in capsys.readouterr().out
    with pytest.raises(InputError, match='lct_tiny'):
        pretrained(arch='tiny', checkpoint='lct_tiny', **change)


@torch.no_grad()
def test_the_focus_twin_starts_as_the_same_function():
    x = torch.randn(1, 3, 224, 224)
    twin, plain = (pretrained(kind, 'tiny')(x)[0] for kind in (FocusLcT, LcT))
    torch.testing.assert_close(twin, plain, atol=1e-2, rtol=1e-3)


@torch.no_grad()
@pytest.mark.parametrize('dtype', [torch.bfloat16, torch.float16])
def test_they_hold_in_deploy_mode_and_half_precision(dtype, sample_data):
    if dtype is torch.float16 and torch.__version__ < '2.3':
        pytest.skip('this PyTorch has no fp16 convolution for CPUs')
    model, x = pretrained(), batch(sample_data, 160)
    (exact,) = model(x)
    model.switch_to_deploy()
    assert similarity(model.to(dtype)(x.to(dtype))[0], exact) > 0.95


@torch.no_grad()
@pytest.mark.parametrize(
    ('side', 'stride', 'windows'),
    [(320, 32, (8, 4, 2, 1)), (512, 16, (8, 4, 2, 2)), (256, 8, (8, 4, 4, 4))],
)
def test_the_first_stages_hold_under_other_tasks_settings(side, stride, windows, sample_data):
    x = batch(sample_data, side)[:1]
    usual = pretrained(out_indices=(1, 2, 3))(x)
    maps = pretrained(out_indices=(1, 2, 3), output_stride=stride, window_sizes=windows)(x)
    for ours, theirs, step in zip(maps, usual, (8, 16, 32), strict=True):
        if step <= stride:
            assert similarity(ours, theirs) > 0.95
        assert ours.std() == pytest.approx(theirs.std(), rel=0.5)


def test_the_detector_has_the_papers_model_and_finds_people(cli, sample_data, tmp_path):
    model = lct_mm.load(['ssdlite_lct_tiny_coco', 'ssdlite_lct_tiny'])  # every tensor must fit
    assert (len(model.classes), model.classes[0]) == (80, 'person')
    flags = dict(data_root=sample_data / 'coco', work_dir=tmp_path)
    tested = lct_mm.test('ssdlite_lct_tiny', **flags)
    assert tested.scores['coco/bbox_mAP_50'] > 0.08
    cli('predict', 'ssdlite_lct_tiny', sample_data / 'coco/val2017', '--out-dir', tmp_path).ok()
    images = json.loads((tmp_path / 'predictions.json').read_text())['images']
    assert sum(box['class'] == 'person' for image in images for box in image['detections']) > 5
