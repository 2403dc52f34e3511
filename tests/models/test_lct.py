import copy

import pytest
import torch
import torch.nn.functional as F
from helpers import MICRO, check_sizes, micro, randomize_weights, step
from hypothesis import given
from hypothesis import strategies as st
from mmengine import Config
from mmengine.model import revert_sync_batchnorm
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.testing import assert_close

from lct_mm import InputError, LcT

ALL = (0, 1, 2, 3)
VARIANTS = [
    dict(),
    dict(attention='local'),
    dict(attention='global'),
    dict(ffn='mlp'),
    dict(ffn_dilation=3),
    dict(norm_cfg=dict(type='LN')),
    dict(local_norm_cfg=dict(type='BN')),
    dict(norm_cfg=dict(type='GN', num_groups=2), act_cfg=dict(type='GELU')),
    dict(output_stride=8, window_sizes=(8, 4, 4, 4)),
]


@pytest.mark.parametrize('arch', ['tiny', 'small', 'base'])
@pytest.mark.parametrize(
    ('output_stride', 'strides'), [(32, (4, 8, 16, 32)), (16, (4, 8, 16, 16)), (8, (4, 8, 8, 8))]
)
def test_declared_strides_are_real_and_change_no_weight(arch, output_stride, strides):
    model = LcT(arch, out_indices=ALL, output_stride=output_stride, window_sizes=(8, 4, 2, 2))
    assert model.out_strides == strides
    check_sizes(model, 64, 96)
    model.load_state_dict(LcT(arch).state_dict())


@given(
    st.integers(1, 100),
    st.integers(1, 100),
    st.lists(st.integers(1, 9), min_size=4, max_size=4),
    st.sampled_from([8, 16, 32]),
    st.lists(st.integers(-4, 3), min_size=1, max_size=4),
)
def test_any_size(height, width, windows, output_stride, out_indices):
    model = micro(window_sizes=windows, output_stride=output_stride, out_indices=out_indices)
    check_sizes(model, height, width)


def test_a_stage_computes_the_papers_figure_2():
    stage, x = randomize_weights(micro()).eval().stages[1], torch.randn(2, 8, 12, 12)

    def conv_bn(module, x, **options):
        return module.bn(F.conv2d(x, module.conv.weight, **options))

    expand, reduce, project = stage.downsample
    down = F.silu(conv_bn(reduce, F.silu(conv_bn(expand, x)), stride=2, padding=1, groups=16))
    down = conv_bn(project, down)
    y, ln = F.conv2d(down, stage.local.conv.weight, padding=1), stage.local.ln
    y = (y - y.mean(1, keepdim=True)) / (y.var(1, keepdim=True, unbiased=False) + 1e-5).sqrt()
    y = F.silu(y * ln.weight[:, None, None] + ln.bias[:, None, None])
    (block,) = stage.blocks
    y = y + block.attn(block.attn_norm(y))
    y = y + block.ffn.project(F.silu(block.ffn.local(F.silu(block.ffn.expand(block.ffn_norm(y))))))
    y = F.silu(conv_bn(stage.fuse[0], torch.cat([down, y], 1), padding=1, groups=24))
    assert_close(stage(x), F.silu(conv_bn(stage.fuse[1], y)))


def test_each_option_changes_the_result():
    x = torch.randn(1, 3, 64, 64)
    sums = {
        round(randomize_weights(micro(**variant)).eval()(x)[1].sum().item(), 3)
        for variant in VARIANTS[:-1]
    }
    assert len(sums) == len(VARIANTS) - 1


def test_the_norm_ablations_leave_none_of_the_other_kind():
    def count(model, kind):
        return sum(isinstance(module, kind) for module in model.modules())

    assert count(micro(), nn.LayerNorm) == 4
    assert count(micro(local_norm_cfg=dict(type='BN')), nn.LayerNorm) == 0
    assert count(micro(norm_cfg=dict(type='LN')), _BatchNorm) == 0


def test_drop_path_rises_linearly_to_its_rate():
    stages = micro(drop_path_rate=0.4).stages
    rates = [block.drop_path.drop_prob for stage in stages for block in stage.blocks]
    assert rates == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])


@pytest.mark.parametrize('variant', VARIANTS, ids=str)
def test_every_variant_trains_every_parameter(variant):
    model = micro(in_channels=5, **variant)
    step(model, torch.randn(2, 5, 65, 70))
    assert [name for name, p in model.named_parameters() if not p.grad.any()] == []


def test_norm_eval_holds_for_sync_bn_in_one_process():
    model = revert_sync_batchnorm(micro(norm_cfg=dict(type='SyncBN'), norm_eval=True)).train()
    before = copy.deepcopy(model.state_dict())
    step(model, torch.randn(2, 3, 64, 64))
    assert_close(model.state_dict(), before, atol=0, rtol=0)
    assert model.stem[0].bn.weight.grad is not None


@pytest.mark.parametrize('variant', VARIANTS, ids=str)
def test_deploying_folds_every_batch_norm_and_keeps_the_outputs(variant):
    model, x = randomize_weights(micro(**variant)).eval(), torch.randn(2, 3, 65, 70)
    expected = model(x)
    model.switch_to_deploy()
    model.switch_to_deploy()
    assert not any(isinstance(module, _BatchNorm) for module in model.modules())
    assert_close(model(x), expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(InputError, match='deploy'):
        model.train()


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (dict(arch='huge'), "'tiny', 'small', 'base'"),
        (dict(arch={**MICRO, 'width': 3}), 'a dict of stem_channels'),
        (dict(arch={**MICRO, 'num_heads': (3, 3, 3, 3)}), 'must divide'),
        (dict(arch={**MICRO, 'stem_channels': (4, 4, 4, 4)}), 'must end in 8'),
        (dict(window_sizes=7), 'four positive integers'),
        (dict(window_sizes=(7, 4, 2, 0)), 'four positive integers'),
        (dict(out_indices=(1, 2, 3, 4)), 'from 0 to 3'),
        (dict(out_indices=()), 'from 0 to 3'),
        (dict(output_stride=4), '8, 16, 32'),
        (dict(frozen_stages=5), 'frozen_stages'),
        (dict(drop_path_rate=1), 'below 1'),
        (dict(in_channels=0), 'in_channels'),
        (dict(norm_eval='false'), 'norm_eval'),
        (dict(norm_cfg='BN'), 'dict.type='),
        (dict(attention='swin'), "'cross', 'local', 'global'"),
        (dict(ffn='mlp', ffn_dilation=3), 'nothing to dilate'),
        (dict(window_size=7), 'Did you mean window_sizes'),
    ],
    ids=str,
)
def test_a_bad_argument_is_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        LcT(**arguments)


def stock_model(tmp_path, base, override):
    """Return the model config of a file that inherits from ``base`` and sets ``override``."""
    (path := tmp_path / 'child.py').write_text(f'_base_ = {base!r}\nmodel = {override}')
    return Config.fromfile(path).model


def test_a_stock_block_merged_without_delete(tmp_path):
    from mmdet.registry import MODELS

    base = 'mmdet::retinanet/retinanet_r50_fpn_1x_coco.py'
    model = stock_model(tmp_path, base, dict(backbone=dict(type='LcT')))
    with pytest.raises(InputError, match=r'no argument depth, num_stages, style.*_delete_=True'):
        MODELS.build(model.backbone)


def test_mmsegs_pretrained_left_set(tmp_path):
    from mmseg.registry import MODELS

    base = 'mmseg::fcn/fcn_r50-d8_4xb2-40k_cityscapes-512x1024.py'
    model = stock_model(tmp_path, base, dict(backbone=dict(_delete_=True, type='LcT')))
    with pytest.raises(InputError, match=r'model\.pretrained=None'):
        MODELS.build(model)
