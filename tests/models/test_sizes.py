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
    """The counter takes fused attention on a CPU to be free."""
    monkeypatch.setattr(
        torch.nn.functional,
        'scaled_dot_product_attention',
        lambda q, k, v, scale: (q @ k.transpose(-1, -2) * scale).softmax(-1) @ v,
    )


def count(model, size):
    """Parameters, GMACs, and billions of normalised elements."""
    normalised = []
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d | nn.LayerNorm):
            module.register_forward_hook(lambda _, __, out: normalised.append(out.numel()))
    with FlopCounterMode(display=False) as counter:
        model.eval()(torch.randn(1, 3, size, size))
    parameters = sum(each.numel() for each in model.parameters())
    return parameters, counter.get_total_flops() / 2e9, sum(normalised) / 1e9


class Classifier(nn.Module):
    """LcT under the classifier of the paper's section 3.3, which Tables 1 and 6 include."""

    def __init__(self, ratio, **arguments):
        super().__init__()
        self.backbone = lct_mm.LcT(**arguments)
        (width,) = self.backbone.out_channels
        hidden = ratio * width
        self.neck = nn.Sequential(nn.Conv2d(width, hidden, 1, bias=False), nn.BatchNorm2d(hidden))
        self.head = nn.Linear(hidden, 1000)

    def forward(self, x):
        return self.head(self.neck(self.backbone(x)[0]).mean((2, 3)))


@pytest.mark.parametrize(
    ('arch', 'ratio', 'parameters', 'gmacs', 'papers_flops'),
    [
        ('tiny', 3, 1_885_968, 0.623, 0.63),
        ('small', 3, 3_221_176, 1.083, 1.09),
        ('base', 4, 6_529_080, 2.641, 2.65),
    ],
)
def test_table_1(arch, ratio, parameters, gmacs, papers_flops):
    counted, macs, normalised = count(Classifier(ratio, arch=arch), 224)
    assert (counted, round(macs, 3)) == (parameters, gmacs)
    assert round(macs + normalised, 2) == papers_flops


@pytest.mark.parametrize(
    ('arguments', 'papers_flops'),
    [
        (dict(window_sizes=(7, 7, 7, 1)), 1.07),
        (dict(window_sizes=(4, 2, 2, 1)), 1.21),
        (dict(ffn='mlp'), 1.08),
        (dict(local_norm_cfg=dict(type='BN')), 1.09),
        (dict(norm_cfg=dict(type='LN')), 1.09),
    ],
    ids=str,
)
def test_table_6(arguments, papers_flops):
    parameters, macs, normalised = count(Classifier(3, arch='small', **arguments), 224)
    assert (round(parameters / 1e6, 1), round(macs + normalised, 2)) == (3.2, papers_flops)


@pytest.mark.parametrize(
    ('arch', 'millions', 'gmacs'),
    [('tiny', 2.04, 1.56), ('small', 3.46, 2.60), ('base', 6.62, 6.07)],
)
def test_ssdlite(arch, millions, gmacs):
    init_default_scope('mmdet')
    model = MODELS.build(Config.fromfile(lct_mm.config(f'ssdlite_lct_{arch}_coco')).model)
    parameters, macs, _ = count(model, 320)
    assert (round(parameters / 1e6, 2), round(macs, 2)) == (millions, gmacs)
