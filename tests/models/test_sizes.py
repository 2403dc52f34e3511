"""Recounts the published sizes. The paper's "FLOPs" are multiply-accumulates."""

import pytest
import torch
from mmengine import Config
from mmengine.registry import MODELS, init_default_scope
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import lct_mm


@pytest.fixture(autouse=True)
def _countable_attention(monkeypatch):
    """Replace fused attention with matrix products, since the FLOP counter ignores it on a CPU."""
    monkeypatch.setattr(
        torch.nn.functional,
        'scaled_dot_product_attention',
        lambda q, k, v, scale: (q @ k.transpose(-1, -2) * scale).softmax(-1) @ v,
    )


def measure_size(model, size):
    """Return the parameters, the GMACs, and the billions of elements that pass through a norm."""
    normalised = []
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d | nn.LayerNorm):
            module.register_forward_hook(lambda _, __, out: normalised.append(out.numel()))
    with FlopCounterMode(display=False) as counter:
        model.eval().to('meta')(torch.empty(1, 3, size, size, device='meta'))
    parameters = sum(parameter.numel() for parameter in model.parameters())
    return parameters, counter.get_total_flops() / 2e9, sum(normalised) / 1e9


def build_shipped(name):
    cfg = Config.fromfile(lct_mm.config(name))
    init_default_scope(cfg.default_scope)
    return MODELS.build(cfg.model)


@pytest.mark.parametrize(
    ('arch', 'parameters', 'gmacs', 'papers_flops'),
    [
        ('tiny', 1_885_968, 0.623, 0.63),
        ('small', 3_221_176, 1.083, 1.09),
        ('base', 6_529_080, 2.641, 2.65),
    ],
)
def test_table_1(arch, parameters, gmacs, papers_flops):
    counted, macs, normalised = measure_size(build_shipped(f'lct_{arch}_imagenet'), 224)
    assert (counted, round(macs, 3)) == (parameters, gmacs)
    assert round(macs + normalised, 2) == papers_flops


@pytest.mark.parametrize(
    ('arch', 'millions', 'gmacs'),
    [('tiny', 2.04, 1.56), ('small', 3.46, 2.60), ('base', 6.62, 6.07)],
)
def test_table_4(arch, millions, gmacs):
    parameters, macs, _ = measure_size(build_shipped(f'ssdlite_lct_{arch}_coco'), 320)
    assert (round(parameters / 1e6, 2), round(macs, 2)) == (millions, gmacs)


@pytest.mark.parametrize('stage', ['coco', 'vocaug'])
@pytest.mark.parametrize(
    ('arch', 'millions', 'gmacs'),
    [('tiny', 2.05, 5.35), ('small', 3.80, 9.03), ('base', 7.40, 19.46)],
)
def test_table_5(arch, stage, millions, gmacs):
    """The auxiliary head counts in the parameters. It does not run at inference."""
    parameters, macs, _ = measure_size(build_shipped(f'deeplabv3_lct_{arch}_{stage}'), 512)
    assert (round(parameters / 1e6, 2), round(macs, 2)) == (millions, gmacs)


@pytest.mark.parametrize(
    ('row', 'papers_flops'),
    [
        ('baseline', 1.09),
        ('windows_7771', 1.07),
        ('windows_4221', 1.21),
        ('mlp', 1.08),
        ('all_bn', 1.09),
        ('all_ln', 1.09),
        ('dilation_3', 1.09),
    ],
)
def test_table_6(row, papers_flops):
    parameters, macs, normalised = measure_size(build_shipped(f'lct_small_imagenet_{row}'), 224)
    assert (round(parameters / 1e6, 1), round(macs + normalised, 2)) == (3.2, papers_flops)
