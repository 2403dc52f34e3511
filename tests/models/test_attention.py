import itertools
from collections import defaultdict
from unittest import mock

import pytest
import torch
from helpers import Kernels, randomize_weights
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from lct_mm import LcT
from lct_mm.models.layers import kernels as attention_kernels
from lct_mm.models.layers.attention import GroupedAttention
from lct_mm.models.layers.groupings import CrossWindows
from lct_mm.models.lct import GROUPINGS

GROUP_OF = {
    'cross': lambda row, column, window: (row % window, column % window),
    'local': lambda row, column, window: (row // window, column // window),
    'global': lambda row, column, window: 0,
}

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')
devices = pytest.mark.parametrize('device', ['cpu', pytest.param('cuda', marks=needs_gpu)])


def equation_4(layer, x, mode, window):
    """Compute the paper's attention one group and one head at a time, without any padding."""
    groups = defaultdict(list)
    for row, column in itertools.product(range(x.shape[2]), range(x.shape[3])):
        groups[GROUP_OF[mode](row, column, window)].append((row, column))
    out = torch.zeros_like(x)
    for image, places in itertools.product(range(len(x)), groups.values()):
        tokens = torch.stack([x[image, :, row, column] for row, column in places])
        qkv = ((tokens @ w.T).chunk(layer.num_heads, dim=1) for w in layer.qkv.weight.chunk(3))
        heads = [plain_attention(q, k, v) for q, k, v in zip(*qkv, strict=True)]
        for (row, column), token in zip(places, layer.proj(torch.cat(heads, dim=1)), strict=True):
            out[image, :, row, column] = token
    return out


def plain_attention(q, k, v):
    return (q @ k.transpose(-1, -2) / q.shape[-1] ** 0.5).softmax(-1) @ v


def attend(q, k, v, padding=None):
    """Run our attention kernel on (batch, heads, length, width) tensors."""
    width = q.shape[-1]
    spare = 8 - width % 8  # room for the mask, in a width that every kernel takes
    qkv = torch.nn.functional.pad(torch.stack([q, k, v]).permute(1, 3, 0, 2, 4), (0, spare))
    return attention_kernels.attend(qkv.contiguous(), width, padding).transpose(1, 2)


def check_against_equation_4(mode, height, width, window):
    layer = randomize_weights(GroupedAttention(12, 3, GROUPINGS[mode](window))).double()
    x = torch.randn(2, 12, height, width, dtype=torch.double, requires_grad=True)
    output, reference = layer(x), equation_4(layer, x, mode, window)
    assert_close(output, reference)
    weights, inputs = torch.randn_like(x), [x, *layer.parameters()]
    assert_close(
        torch.autograd.grad(output, inputs, weights),
        torch.autograd.grad(reference, inputs, weights),
    )


@pytest.mark.parametrize('mode', GROUP_OF)
@pytest.mark.parametrize(
    ('height', 'width', 'window'),
    [(14, 14, 7), (8, 12, 4), (5, 5, 1), (9, 12, 7), (7, 7, 2), (3, 10, 8), (1, 1, 4)],
)
def test_outputs_and_gradients_equal_equation_4(mode, height, width, window):
    check_against_equation_4(mode, height, width, window)


@given(st.sampled_from(list(GROUP_OF)), st.integers(1, 11), st.integers(1, 11), st.integers(1, 8))
def test_equation_4_holds_at_any_size(mode, height, width, window):
    check_against_equation_4(mode, height, width, window)


def test_the_widening_for_gpu_kernels_changes_nothing(monkeypatch):
    monkeypatch.setitem(attention_kernels.WIDTH_MULTIPLE, 'cpu', 8)
    check_against_equation_4('cross', 8, 8, 4)
    check_against_equation_4('cross', 9, 7, 4)


@devices
@pytest.mark.parametrize('width', [12, 18])
@pytest.mark.parametrize('key', [100.0, -100.0])
@pytest.mark.parametrize('real', [9, 6])
def test_huge_scores_in_half_precision(device, width, key, real):
    if device == 'cpu' and torch.__version__ < '2.2':
        pytest.skip('this torch has no fp16 attention on CPU')
    v = torch.randn(2, 3, 9, width).to(device, torch.half)
    q, k = torch.full_like(v, 100.0), torch.full_like(v, key)
    k[:, :, real:] = 0  # Padding has zero keys, which unmasked would outscore negative keys.
    padding = (torch.arange(9, device=device) >= real).expand(2, 9) if real < 9 else None
    with Kernels() as kernels:
        out = attend(q, k, v, padding)
    mean = v[:, :, :real].float().mean(2, keepdim=True).expand_as(v)
    assert_close(out.float(), mean, atol=2e-3, rtol=0)
    assert kernels.fused


@devices
def test_more_groups_than_one_kernel_launch_takes(device, monkeypatch):
    batches, fused = [], torch.nn.functional.scaled_dot_product_attention

    def spy(q, k, v, scale):
        batches.append(len(q))
        return fused(q, k, v, scale=scale)

    monkeypatch.setattr(torch.nn.functional, 'scaled_dot_product_attention', spy)
    q, k, v = torch.randn(3, 66_000, 1, 3, 12, device=device)
    with Kernels() as kernels:
        out = attend(q, k, v)
    assert_close(out, plain_attention(q, k, v), atol=1e-4, rtol=1e-4)
    assert kernels.fused
    assert max(batches) <= 65_535


@pytest.mark.parametrize('size', [(1024, 2048), (1025, 2049)])
def test_a_large_image_stores_no_score_matrix(size):
    model = LcT('tiny', window_sizes=(8, 4, 2, 1), out_indices=0).eval()
    with torch.no_grad(), Kernels() as kernels:
        model(torch.randn(1, 3, *size))
    assert kernels.fused
    assert kernels.largest_bytes < 100e6  # stage 1's scores would take 3.2 GB


@pytest.mark.parametrize('side', [9, 23, 40])  # groups that are short, middling and long
@pytest.mark.parametrize(('bf16', 'tolerance'), [(False, 1e-4), (True, 0.05)])
def test_training_on_a_cpu_gives_the_fused_kernels_outputs_and_gradients(side, bf16, tolerance):
    layer = randomize_weights(GroupedAttention(24, 2, CrossWindows(2), qkv_bias=True))
    x = torch.randn(2, 24, side, side, requires_grad=True)
    output_gradient = torch.randn(2, 24, side, side)

    def run():
        out = layer(x).float()
        return out, *torch.autograd.grad(out, [x, *layer.parameters()], output_gradient)

    with torch.autocast('cpu', torch.bfloat16, enabled=bf16):
        found = run()
    with mock.patch.object(attention_kernels, '_trains_on_cpu', lambda _: False):
        for result, fused in zip(found, run(), strict=True):
            assert (result - fused).norm() < tolerance * fused.norm()
