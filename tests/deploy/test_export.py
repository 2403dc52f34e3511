import copy
import json
import re

import numpy as np
import pytest
import torch
from helpers import AS_FOCUS, micro_model, randomize_weights
from torch.testing import assert_close

from lct_mm import InputError
from lct_mm.apis.export import export
from lct_mm.configuration.dummy_data import dummy_batch
from lct_mm.deploy.attention import GatheredAttention
from lct_mm.deploy.handlers import EXPORT_HANDLERS
from lct_mm.deploy.runtime import OPSET
from lct_mm.models.layers.attention import GroupedAttention
from lct_mm.models.layers.focus import FocusGroups
from lct_mm.models.layers.groupings import CrossWindows, LocalWindows
from lct_mm.tasks import SEGMENTATION, get_task

onnxruntime = pytest.importorskip('onnxruntime')
SIZE = (65, 90)  # which no window divides


@pytest.mark.parametrize('size', [(8, 8), (7, 10), (1, 1)])
@pytest.mark.parametrize(
    'grouping', [CrossWindows(4), LocalWindows(3), FocusGroups(4, (5, 5), 'partition', 'random')]
)
def test_gathered_attention_is_the_same_function(grouping, size):
    layer, x = (
        randomize_weights(GroupedAttention(12, 3, grouping, qkv_bias=True)),
        torch.randn(2, 12, *size),
    )
    assert_close(GatheredAttention(layer, *size)(x), layer(x))


@pytest.mark.parametrize(
    ('task', 'extra'),
    [
        ('cls', ''),
        ('cls', AS_FOCUS + "\nmodel['backbone']['assignment'] = 'topk'"),
        ('det', AS_FOCUS),
        ('seg', "model['data_preprocessor']['bgr_to_rgb'] = False"),
        ('seg', "model['decode_head'].update(num_classes=2, out_channels=1, threshold=0.5)"),
    ],
    ids=['classifier', 'top-k', 'focus detector', 'BGR segmenter', 'one logit'],
)
def test_the_file_predicts_what_the_library_does_at_its_declared_size(task, extra, tmp_path):
    if OPSET < 18 and ('topk' in extra or task == 'det'):
        pytest.skip('this needs the newer exporter')
    cfg, model = micro_model(task, tmp_path, extra)
    batch = dummy_batch(get_task(cfg), model, 2, SIZE)
    if task == 'seg':  # or one class would win everywhere
        logits = model(model.data_preprocessor(batch)['inputs'])
        model.decode_head.conv_seg.bias.data -= logits.mean(dim=(0, 2, 3))
    torch.save(model.state_dict(), tmp_path / 'a.pth')
    export([cfg, tmp_path / 'a.pth'], tmp_path / 'a.onnx', size=SIZE, batch_size=2)
    session = onnxruntime.InferenceSession(tmp_path / 'a.onnx')
    assert session.get_inputs()[0].shape == [2, 3, *SIZE]
    assert b'lct_mm' not in (tmp_path / 'a.onnx').read_bytes()  # no path of this machine
    with pytest.raises(Exception, match='invalid dimensions'):
        session.run(None, {'image': np.zeros((2, 3, 333, 500), np.float32)})

    rgb = torch.stack(batch['inputs']).flip(1).float().numpy()
    outputs = list(map(torch.from_numpy, session.run(None, {'image': rgb})))
    with torch.no_grad():
        samples = model.test_step(batch)
    for index, sample in enumerate(samples):
        if task == 'cls':
            assert_close(outputs[0][index], sample.pred_score, atol=1e-4, rtol=1e-3)
        elif task == 'seg':
            assert len(sample.pred_sem_seg.data.unique()) > 1
            assert (outputs[0][index] == sample.pred_sem_seg.data[0]).float().mean() > 0.995
        else:
            found, expected = (
                [each[outputs[3] == index] for each in outputs[:3]],
                sample.pred_instances,
            )
            assert len(expected) == 5
            assert_close(
                found, [expected.bboxes, expected.scores, expected.labels], atol=1e-2, rtol=0
            )


@pytest.mark.parametrize('task', ['cls', 'det', 'seg'])
def test_int8_stays_close_and_fp32_scores_as_pytorch_does(task, finished, cli, tmp_path):
    if OPSET < 18 and task == 'det':
        pytest.skip('a detector needs the newer exporter')
    project, _ = finished(task)
    out = (
        cli(
            *('export', project.config, project.last, '-o', tmp_path / 'a.onnx'),
            *('--int8', project.data, '--force', '--score', '--data-root', project.data),
        )
        .ok()
        .out
    )
    fp32, int8 = (
        dict(re.findall(r'  (\S+) +([\d.]+)', part)) for part in out.split('Scores in')[1:]
    )
    tested = dict(re.findall(r'\n  (\S+) +([\d.]+)', project.test(project.last).ok().out))
    assert fp32.keys() == int8.keys()
    for name in fp32:
        assert float(fp32[name]) == pytest.approx(float(tested[name]), rel=0.05, abs=0.01)
    assert 'held-out images' in out
    metadata = onnxruntime.InferenceSession(tmp_path / 'a.onnx').get_modelmeta().custom_metadata_map
    assert 'triangle' in json.loads(metadata['classes'])
    assert b'QuantizeLinear' in (tmp_path / 'a.onnx').read_bytes()


@pytest.mark.skipif(OPSET < 18, reason='a detector needs the newer exporter')
def test_int8_leaves_attention_and_the_decoding_exact(tmp_path):
    from lct_mm.deploy.graphs import Detector
    from lct_mm.deploy.int8 import quantize
    from lct_mm.deploy.runtime import OnnxSession, to_onnx, without_raw_output

    image = 255 * torch.rand(1, 3, *SIZE)
    exact = without_raw_output(to_onnx(Detector(micro_model('det', tmp_path)[1], SIZE), image))
    rough = quantize(exact, [image])
    import onnx

    scales = [onnx.numpy_helper.to_array(t) for t in rough.graph.initializer if 'scale' in t.name]
    assert max(each.max() for each in scales) < 10  # a quantised mask's would be millions
    producers = {name: node.op_type for node in rough.graph.node for name in node.output}
    products = [node for node in rough.graph.node if node.op_type == 'MatMul']
    assert products
    assert 'DequantizeLinear' not in {producers[name] for node in products for name in node.input}
    assert_close(OnnxSession(rough)(image)[1], OnnxSession(exact)(image)[1], atol=0.1, rtol=0)


def test_int8_that_has_lost_most_answers_is_written_only_by_force(finished, tmp_path, monkeypatch):
    import onnx

    def spoil(model, _images):
        (model := copy.deepcopy(model)).graph.node[-1].output[0] = 'right'
        model.graph.node.append(onnx.helper.make_node('Neg', ['right'], ['scores']))
        return model

    project, out = finished('cls')[0], tmp_path / 'a.onnx'
    monkeypatch.setattr('lct_mm.apis.export.quantize', spoil)
    with pytest.raises(InputError, match=r'only 0% .* --force'):
        export(project.work, out, int8=project.data)
    assert not out.exists()
    assert export(project.work, out, int8=project.data, force=True).agreement[0] == 0


def test_a_segmenter_that_sees_only_background_does_not_agree():
    mask = np.zeros((10, 10), int)
    mask[0] = 1
    pairs = [(dict(mask=mask), dict(mask=0 * mask))]
    assert EXPORT_HANDLERS[SEGMENTATION].agreement(pairs) == 0.45


def test_a_file_that_differs_from_pytorch_is_not_written(tmp_path, monkeypatch):
    cfg, _ = micro_model('cls', tmp_path)
    monkeypatch.setattr('lct_mm.apis.export.optimize_for_inference', randomize_weights)
    with pytest.raises(InputError, match='differ'):
        export([cfg], tmp_path / 'out' / 'a.onnx', size=(32, 32))
    assert not (tmp_path / 'out').exists()


def test_bad_requests_are_refused(first_run, finished, cli, tmp_path):
    project, out = first_run[0], tmp_path / 'a.onnx'
    cli('export', project.config, finished('cls')[0].last, '-o', out).refused('does not fit')
    cli('export', project.config, '-o', tmp_path / 'a.pt').refused('.onnx')
    cli('export', project.config, '-o', out, '--size', '99999').refused('4096')
    cli('export', project.config, '-o', out, '--int8', tmp_path).refused('holds 0 images')
    cli('export', project.config, '-o', out, '--dynamic-batch', '--batch-size', 2).refused('place')
    assert not list(tmp_path.iterdir())


def test_the_older_exporter_is_not_given_a_decoding_that_it_would_change(
    first_run, tmp_path, monkeypatch
):
    monkeypatch.setattr('lct_mm.deploy.runtime.OPSET', 17)
    with pytest.raises(InputError, match='clipping of its boxes'):
        export(first_run[0].last, tmp_path / 'a.onnx')
