"""``predict`` and ``load`` move the network to ONNX Runtime, and give the same results."""

import json
import os

import numpy as np
import pytest
import torch
from helpers import micro_model
from PIL import Image

import lct_mm
from lct_mm import InputError
from lct_mm.deploy import runtime_switch
from lct_mm.deploy.runtime import OnnxSession

pytest.importorskip('onnxscript')

CLASSES = dict(cls=3, det=3, seg=4)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime_switch, 'user_cache_path', lambda _name: tmp_path / 'cache')
    return tmp_path / 'cache/onnx'


@pytest.fixture
def calls(monkeypatch):
    """Counts the conversions, and the images that ONNX Runtime runs."""
    counts = dict(conversions=0, runs=0)

    def counted(name, function):
        def call(*args):
            counts[name] += 1
            return function(*args)

        return call

    monkeypatch.setattr(OnnxSession, '__call__', counted('runs', OnnxSession.__call__))
    convert = counted('conversions', runtime_switch.network_to_onnx)
    monkeypatch.setattr(runtime_switch, 'network_to_onnx', convert)
    return counts


def save_model(task, folder, extra=''):
    cfg, model = micro_model(task, folder, extra)
    for module in model.modules():  # with these statistics, the results depend on the image
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    model.train()(torch.randn(8, 3, 64, 64))
    meta = dict(dataset_meta=dict(classes=list(map(str, range(CLASSES[task])))))
    torch.save(dict(state_dict=model.state_dict(), meta=meta), folder / 'weights.pth')
    return [cfg.filename, folder / 'weights.pth']


def photos(count, size=(48, 64)):
    return list(np.random.default_rng(0).integers(0, 256, (count, *size, 3), np.uint8))


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        if hasattr(theirs, 'mask'):
            assert (ours.mask == theirs.mask).mean() > 0.999
            continue
        assert len(theirs.scores)
        assert ours.scores == pytest.approx(theirs.scores, abs=1e-4)
        if hasattr(theirs, 'boxes'):
            assert ours.boxes == pytest.approx(theirs.boxes, abs=0.05)
            assert ours.labels.tolist() == theirs.labels.tolist()


@pytest.mark.parametrize('task', ['cls', 'det', 'seg'])
def test_the_results_are_pytorchs(task, tmp_path, calls):
    keep_ratio = 'test_pipeline[1].keep_ratio = True' if task == 'seg' else ''
    model = save_model(task, tmp_path, keep_ratio)
    images = photos(3) + photos(1, (70, 30))  # a segmenter's input follows the photo's shape
    expected = lct_mm.load(model, 'cpu', score_thr=0)(images)
    assert calls['runs'] == 0
    assert_same(lct_mm.load(model, runtime='onnx', score_thr=0)(images), expected)
    checks, converted_images = 1, 3 if task == 'seg' else 4
    assert calls == dict(conversions=1, runs=checks + converted_images)


def test_a_long_job_converts_once_and_a_short_one_never(tmp_path, monkeypatch, calls, cache, cli):
    model, folder = save_model('cls', tmp_path), tmp_path / 'photos'
    folder.mkdir()
    for index, pixels in enumerate(photos(30)):
        Image.fromarray(pixels).save(folder / f'{index:02}.png')

    def predict(*arguments):
        flags = ('--out-dir', tmp_path / 'out', '--overwrite', '--no-pictures', '--device', 'cpu')
        out = cli('predict', *model, *arguments, *flags).ok().out
        records = json.loads((tmp_path / 'out/predictions.json').read_text())['images']
        return out, [record['top'][0]['score'] for record in records]

    _, expected = predict(folder)
    monkeypatch.setattr(runtime_switch, 'PIXELS_TO_CONVERT', 10 * 64 * 64)
    monkeypatch.setattr(runtime_switch, 'PIXELS_TO_OPEN', 5 * 64 * 64)
    predict(folder, '--runtime', 'pytorch')
    predict(folder, '--precision', 'bf16')
    assert calls['runs'] == 0

    for announces in (True, False):
        out, found = predict(folder)
        assert ('Converting' in out) == announces
        assert found == pytest.approx(expected, abs=2e-4)
    assert calls == dict(conversions=1, runs=2 * 31)
    predict(folder / '00.png')
    assert calls['runs'] == 2 * 31

    (file,) = cache.iterdir()
    file.write_bytes(file.read_bytes()[:1000])
    assert predict(folder)[1] == pytest.approx(expected, abs=2e-4)
    assert calls['conversions'] == 2


def test_pytorch_runs_a_model_whose_conversion_is_wrong(tmp_path, monkeypatch, capsys, cache):
    model, convert = save_model('cls', tmp_path), runtime_switch.network_to_onnx

    def convert_wrongly(network, image, count):
        clipped = torch.nn.Sequential(torch.nn.Hardtanh(-0.1, 0.1), network)
        return convert(clipped, image, count)

    monkeypatch.setattr(runtime_switch, 'network_to_onnx', convert_wrongly)
    assert_same(lct_mm.load(model, runtime='onnx')(photos(2)), lct_mm.load(model, 'cpu')(photos(2)))
    assert 'PyTorch runs this model' in capsys.readouterr().err
    assert not cache.exists()


def test_the_cache_drops_the_models_that_were_used_longest_ago(cache, monkeypatch):

    monkeypatch.setattr(runtime_switch, 'CACHE_BYTES', 25)
    for age, name in enumerate('abc'):
        runtime_switch._add_to_cache(cache / f'{name}.onnx', bytes(10))
        os.utime(cache / f'{name}.onnx', (age, age))
    assert sorted(path.stem for path in cache.iterdir()) == ['b', 'c']


@pytest.mark.parametrize(
    'arguments', [dict(runtime='tensorrt'), dict(runtime='onnx', precision='bf16')]
)
def test_a_runtime_that_cannot_be_had(arguments):
    with pytest.raises(InputError, match=r'(?i)runtime'):
        lct_mm.load('lct_tiny', **arguments)
