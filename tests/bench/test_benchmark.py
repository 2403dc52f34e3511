import copy
import json
import sys
from types import SimpleNamespace

import pytest
import torch
from helpers import Kernels, micro_model, randomize_weights
from torch.nn.modules.batchnorm import _BatchNorm
from torch.testing import assert_close

from lct_mm.bench.speed import measure, preparation, profiling
from lct_mm.bench.speed.candidates import Candidate, resolve_candidate
from lct_mm.bench.speed.modes import TimingOptions, prepare
from lct_mm.inference.loading import TrainedModel
from lct_mm.upstream import installed


def test_the_table_and_json_have_the_published_sizes(cli, tmp_path):
    flags = ('--rounds', 3, '--device', 'cpu', '--json', tmp_path / 'a.json', '--profile')
    out = cli('benchmark', 'lct_tiny', 'mobilevit_xxs', *flags).ok().out
    rows = json.loads((tmp_path / 'a.json').read_text())['rows']
    found = [
        (row['mode'], row['size'], round(row['parameters'] / 1e6, 1), round(row['macs'] / 1e9, 1))
        for row in rows
    ]
    assert found == [
        ('plain', [224, 224], 1.9, 0.6),
        ('deploy', [224, 224], 1.9, 0.6),
        ('plain', [256, 256], 1.3, 0.4),
        ('deploy', [256, 256], 1.3, 0.4),
    ]
    for row in rows:
        assert row['quartiles'][0] <= row['milliseconds'] <= row['quartiles'][1]
        assert {'backbone', 'neck', 'head'} <= row['parts'].keys()
    assert (round(rows[0]['macs'] / 1e6), rows[0]['times_plain']) == (623, 1)
    assert 'backbone' in out
    cli('benchmark', 'lct_tiny', *flags).refused('exists')


def test_peak_memory_is_that_of_the_tensors_alive_together():
    def call():
        for _ in range(3):
            kept = [torch.empty(250_000) for _ in range(2)]
            del kept

    assert measure.peak_bytes(call, 'cpu') == 2_000_000


def test_plain_is_the_same_function_with_explicit_attention_and_channels_first(tmp_path):
    cfg, model = micro_model('cls', tmp_path)
    runs = [
        prepare(Candidate('a', TrainedModel(cfg)), model, (65, 70), m, TimingOptions())
        for m in ('plain', 'deploy')
    ]
    layouts, outputs = [], []
    for module in runs[0].model.modules():
        if isinstance(module, torch.nn.Conv2d):
            module.register_forward_pre_hook(lambda _, x: layouts.append(x[0].is_contiguous()))
    for run, fused in zip(runs, (False, True), strict=True):
        with Kernels() as kernels:
            outputs.append(run.call())
        assert kernels.fused == fused
    assert set(layouts) == {True}
    assert_close(*outputs, atol=1e-4, rtol=1e-4)


def count_batch_norms(model):
    return sum(isinstance(module, _BatchNorm) for module in model.modules())


@pytest.mark.parametrize('name', ['mobilevit_xxs', 'mobilenet_v2', 'repvit_m0_9', 'fastvit_t8'])
def test_a_peer_is_folded_too_and_keeps_its_function(name):
    if name in ('repvit_m0_9', 'fastvit_t8'):
        pytest.importorskip('timm')
    model, x = randomize_weights(resolve_candidate(name).model.build()), torch.randn(1, 3, 64, 64)
    preparation.for_inference(folded := copy.deepcopy(model))
    assert count_batch_norms(folded) <= count_batch_norms(model) / 5
    with torch.no_grad():
        assert_close(folded(x), model(x), atol=1e-3 * model(x).abs().max(), rtol=0)


@pytest.mark.parametrize('task', ['det', 'seg'])
def test_a_training_step_moves_the_weights(task, tmp_path):
    cfg, model = micro_model(task, tmp_path)
    timing = TimingOptions(batch=2, precision='bf16' if task == 'seg' else 'fp32', train=True)
    run = prepare(Candidate('a', TrainedModel(cfg)), model, (160, 160), 'eager', timing)
    run.call()
    assert not torch.equal(*(m.backbone.stem[0].conv.weight for m in (run.model, model)))


@pytest.mark.parametrize(
    ('flags', 'words'),
    [
        (['--device', 'cuda:99'], 'cannot be used'),
        (['--device', 'meta'], 'Only cpu and cuda'),
        (['--modes', 'graphs'], 'needs a GPU'),
        (['--modes', 'onnx', '--precision', 'fp16'], '--precision fp32'),
        (['--modes', 'deploy', '--train'], 'cannot train'),
        (['--precision', 'fp8'], 'invalid choice'),
        (['--size', '0x5'], 'HEIGHTxWIDTH'),
        (['--train', '--batch-size', '1'], '--batch-size 2'),
    ],
)
def test_what_cannot_be_measured_is_refused(flags, words, cli):
    cli('benchmark', 'lct_tiny', '--device', 'cpu', *flags).refused(words)


def test_the_training_step_is_trains_own_and_is_split_into_phases(project, cli, monkeypatch):
    monkeypatch.setattr('lct_mm.engine.precision.supports_bf16', lambda _: True)
    flags = ('--train', '--batch-size', 2, '--rounds', 3, '--data-root', project.data)
    cli('benchmark', project.config, *flags, '--json', path := project.root / 'a.json').ok()
    plain, eager = json.loads(path.read_text())['rows']
    assert (plain['precision'], eager['precision']) == ('fp32', 'bf16')
    assert list(eager['parts']) == ['data', 'forward', 'loss', 'backward', 'optimiser']
    assert min(eager['parts'].values()) > 0


class FakeClock:
    """A clock that advances only while the methods given to ``charge`` run."""

    def __init__(self, monkeypatch):
        self.seconds = 0
        self.monkeypatch = monkeypatch
        monkeypatch.setattr(measure, 'time', SimpleNamespace(perf_counter=lambda: self.seconds))

    def charge(self, owner, name, seconds):
        """Make each call of the owner's method take this many seconds."""
        method = getattr(owner, name)

        def charged(*args, **kwargs):
            self.seconds += seconds
            return method(*args, **kwargs)

        self.monkeypatch.setattr(owner, name, charged)


def as_fractions(seconds):
    return {name: value / sum(seconds.values()) for name, value in seconds.items()}


def test_each_second_of_a_training_step_goes_to_its_own_phase(tmp_path, monkeypatch):
    cfg, model = micro_model('det', tmp_path)
    timing = TimingOptions(batch=2, precision='fp32', train=True)
    run = prepare(Candidate('a', TrainedModel(cfg)), model, (96, 96), 'eager', timing)
    # The costs are powers of two, so that counting any of them wrongly changes a phase's sum.
    clock = FakeClock(monkeypatch)
    clock.charge(run.step, 'next_batch', 1)
    clock.charge(run.model.data_preprocessor, 'forward', 2)
    clock.charge(run.model.backbone.stem, 'forward', 4)
    clock.charge(run.model.neck, 'forward', 8)
    clock.charge(run.model.bbox_head, 'forward', 16)
    clock.charge(run.model.bbox_head, 'loss_by_feat', 32)
    clock.charge(torch.autograd, 'backward', 64)
    clock.charge(run.step.optimizer.optimizer, 'step', 128)
    clock.charge(run.step.optimizer.optimizer, 'zero_grad', 256)
    seconds = dict(data=1 + 2, forward=4 + 8 + 16, loss=32, backward=64, optimiser=128 + 256)
    assert profiling.by_part(run, 'cpu') == pytest.approx(as_fractions(seconds))


def test_each_second_of_inference_goes_to_its_own_part(tmp_path, monkeypatch):
    cfg, model = micro_model('det', tmp_path)
    run = prepare(Candidate('a', TrainedModel(cfg)), model, (96, 96), 'eager', TimingOptions())
    clock = FakeClock(monkeypatch)
    clock.charge(run.model.backbone.stem, 'forward', 1)
    clock.charge(run.model.neck, 'forward', 2)
    clock.charge(run.model.bbox_head, 'forward', 4)
    clock.charge(run.model.bbox_head, 'predict_by_feat', 8)
    seconds = {'backbone': 1, 'neck': 2, 'bbox_head': 4, 'the rest: decoding and NMS': 8}
    assert profiling.by_part(run, 'cpu') == pytest.approx(as_fractions(seconds))


def test_openvino_computes_the_same_and_reports_nothing(tmp_path):
    if not installed('openvino'):
        pytest.skip('needs the openvino extra')
    cfg, model = micro_model('cls', tmp_path)
    run = prepare(Candidate('a', TrainedModel(cfg)), model, (64, 64), 'openvino', TimingOptions())
    expected = model.test_step(dict(inputs=[run.image[0].flip(0)]))[0].pred_score
    assert_close(run.call()[0][0], expected, atol=1e-4, rtol=0)
    assert sys.modules['openvino.tools.ovc.telemetry_utils'].tm.__name__.endswith('stub')
