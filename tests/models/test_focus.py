import copy
import math

import pytest
import torch
from helpers import micro, micro_focus, micro_swin, randomize_weights, step
from hypothesis import given
from hypothesis import strategies as st
from mmengine.runner import load_checkpoint
from torch.testing import assert_close

from lct_mm import FocusGroupAttention, FocusLcT, FocusSwin, InputError, LcT
from lct_mm.checkpoints.loading import load_backbone
from lct_mm.models.layers.focus import MAX_CACHED_SIZES, FocusGroups, focus_groups

assignments = pytest.mark.parametrize('assignment', ['partition', 'topk'])


def membership_maps(layer, height, width):
    """Return (groups, height, width) booleans: whether each group holds each token."""
    return layer.members(height, width).table(height * width).unflatten(1, (height, width))


def reference_attention(layer, x, size, ones):
    """Compute the paper's attention one group at a time, with G written as a product with ones."""
    attention, (height, width) = layer.attention, size
    total, holders = torch.zeros_like(x), torch.zeros(x.shape[1], 1)
    for group, held in enumerate(membership_maps(attention.grouping, height, width).flatten(1)):
        tokens = x[:, held] * ones[group, held, None]
        q, k, v = attention.qkv(tokens).unflatten(2, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        mixed = (q @ k.mT / math.sqrt(q.shape[-1])).softmax(-1) @ v
        total[:, held] += attention.proj(mixed.transpose(1, 2).flatten(2))
        holders[held] += 1
    return total / holders.clamp(min=1)


@assignments
@given(st.integers(1, 12), st.integers(1, 6), st.integers(1, 6))
def test_outputs_and_gradients_are_those_of_a_product_with_ones(assignment, groups, height, width):
    layer = randomize_weights(
        FocusGroupAttention(6, 2, groups, (height, width), assignment)
    ).double()
    weight = layer.attention.grouping.focus_weight
    x = torch.randn(3, height * width, 6, dtype=torch.double, requires_grad=True)
    ones = torch.ones_like(weight).flatten(1).requires_grad_()
    output = layer(x)
    reference = reference_attention(layer, x, (height, width), ones)
    output_gradient = torch.randn_like(x)
    assert_close(output, reference)
    shared = [x, layer.attention.qkv.weight, layer.attention.proj.bias]
    *found, for_w = torch.autograd.grad(output, [*shared, weight], output_gradient)
    *expected, for_ones = torch.autograd.grad(reference, [*shared, ones], output_gradient)
    assert_close(found, expected)
    assert_close(for_w.flatten(1), for_ones)


def test_on_a_larger_map_an_entry_of_w_gets_the_gradients_of_all_its_tokens():
    layer = randomize_weights(FocusGroupAttention(6, 2, 3, (2, 3))).double()
    x, ones = torch.randn(2, 24, 6).double(), torch.ones(3, 24).double().requires_grad_()
    layer(x, (4, 6)).square().sum().backward()
    reference_attention(layer, x, (4, 6), ones).square().sum().backward()
    expected = ones.grad.view(3, 2, 2, 3, 2).sum(dim=(2, 4))
    assert_close(layer.attention.grouping.focus_weight.grad, expected)


def hidden_groups_loss(seed, rate_of_w, steps):
    """Train one layer to find 4 scattered groups among 64 tokens, and return its last loss.

    Each token's target is the mean of its hidden group, scaled to variance 1.
    """
    torch.manual_seed(seed)
    hidden = torch.randperm(64) % 4
    mean = (hidden[:, None] == hidden) / 4
    layer = FocusGroupAttention(8, 1, 4, 64)
    attention = layer.attention
    rest = [*attention.qkv.parameters(), *attention.proj.parameters()]
    w = dict(params=attention.grouping.parameters(), lr=rate_of_w, weight_decay=0)
    optimizer = torch.optim.AdamW([dict(params=rest), w], lr=1e-2)
    for _ in range(steps):
        x = torch.randn(64, 64, 8)
        loss = (layer(x) - mean @ x).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item()


def test_it_finds_hidden_groups_that_frozen_ones_cannot():
    assert sum(hidden_groups_loss(seed, 3e-3, 400) < 0.05 for seed in range(5)) >= 4
    assert min(hidden_groups_loss(seed, 0, 400) for seed in range(5)) > 0.8


@assignments
@pytest.mark.parametrize('size', [(224, 224), (320, 320), (512, 512), (800, 1344)])
def test_nine_tokens_in_ten_start_in_a_group(assignment, size):
    for stage, count in enumerate((49, 16, 4, 1)):
        layer = FocusGroups(count, (56 >> stage,) * 2, assignment, 'random')
        covered = membership_maps(layer, *(side // (4 << stage) for side in size)).any(dim=0)
        assert covered.float().mean() >= (1 if assignment == 'partition' else 0.9)


def test_a_sequence_may_have_any_length():
    layer = FocusGroupAttention(8, 2, 4, grid=10)
    for length in (1, 3, 10, 33):
        assert layer(torch.randn(2, length, 8)).shape == (2, length, 8)


def test_the_local_start_is_local_windows():
    x, windows = torch.randn(1, 3, 64, 64), micro(attention='local', window_sizes=(4, 4, 2, 2))
    focus = micro_focus(img_size=64, num_groups=(16, 4, 4, 1), start='local').eval()
    focus.load_state_dict(focus.state_dict() | randomize_weights(windows).state_dict())
    assert_close(focus(x), windows.eval()(x), atol=1e-4, rtol=1e-4)


@assignments
@pytest.mark.parametrize('way', ['ours', 'torch', 'mmengine'])
def test_from_an_lct_checkpoint_it_computes_the_same_at_224(assignment, way, tmp_path):
    lct, x = randomize_weights(LcT(out_indices=(0, 1, 2, 3))).eval(), torch.randn(1, 3, 224, 224)
    torch.save(lct.state_dict(), path := tmp_path / 'lct.pth')
    init_cfg = dict(type='Pretrained', checkpoint=str(path))
    focus = FocusLcT(out_indices=(0, 1, 2, 3), assignment=assignment, init_cfg=init_cfg).eval()
    {
        'ours': focus.init_weights,
        'torch': lambda: focus.load_state_dict(lct.state_dict()),
        'mmengine': lambda: load_checkpoint(focus, str(path)),
    }[way]()
    with torch.no_grad():
        assert_close(focus(x), lct(x), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize('side', [320, 512])
@pytest.mark.parametrize('own_grid', [False, True])
def test_groups_from_224_carry_over(side, own_grid):
    trained = micro_focus(start='local')
    used = micro_focus(img_size=side if own_grid else 224, output_stride=16)
    load_backbone(used, {'state_dict': trained.state_dict()}, 'a.pth')
    for stage in range(3):
        before, after = (m.stages[stage].blocks[0].attn.grouping for m in (trained, used))
        tokens = side // (4 << stage)
        expected = torch.nn.functional.interpolate(
            membership_maps(before, *before.grid)[None].float(),
            (tokens, tokens),
            mode='nearest-exact',
        )[0]
        assert (membership_maps(after, tokens, tokens) * expected).sum() / tokens**2 > 0.9


def test_other_group_counts_are_refused_on_every_way_in(tmp_path):
    torch.save(micro_focus(num_groups=(64, 16, 4, 1)).state_dict(), path := tmp_path / 'a.pth')
    model = micro_focus(init_cfg=dict(type='Pretrained', checkpoint=str(path)))
    for load in (model.init_weights, lambda: load_checkpoint(model, str(path))):
        with pytest.raises(InputError, match=r'64 focus groups.*has 49.*num_groups'):
            load()


def test_a_checkpoint_that_lacks_one_w_is_not_taken_for_an_lct():
    state = micro_focus().state_dict()
    del state['stages.1.blocks.0.attn.grouping.focus_weight']
    with pytest.raises(InputError, match=r'lacks stages\.1'):
        load_backbone(micro_focus(), {'state_dict': state}, 'a.pth')


@assignments
@pytest.mark.parametrize('dtype', [torch.float16, torch.bfloat16])
def test_half_precision_picks_the_same_groups(assignment, dtype):
    layer = FocusGroups(49, (56, 56), assignment, 'random')
    layer.focus_weight.data.uniform_(1, 1.01)  # close enough to round together
    assert torch.equal(
        membership_maps(copy.deepcopy(layer).to(dtype), 80, 80), membership_maps(layer, 80, 80)
    )


@assignments
def test_w_gets_a_full_precision_gradient_under_autocast(assignment):
    model = micro_focus(assignment=assignment)
    with torch.autocast('cpu', torch.bfloat16):
        step(model, torch.randn(2, 3, 70, 65))
    for layer in focus_groups(model).values():
        assert layer.focus_weight.grad.dtype == torch.float32
        assert layer.focus_weight.grad.any()


def test_groups_follow_w_until_they_are_fixed_and_then_follow_only_loading():
    layer, replacement = (FocusGroups(4, (8, 8), 'partition', 'random').eval() for _ in range(2))
    original, first = copy.deepcopy(layer.state_dict()), membership_maps(layer, 8, 8)
    layer.focus_weight.data.copy_(replacement.focus_weight)  # as the EMA hook does
    assert torch.equal(membership_maps(layer, 8, 8), membership_maps(replacement, 8, 8))
    layer.enable_cache()
    assert layer.members(8, 8) is layer.members(8, 8)
    layer.load_state_dict(original)
    assert torch.equal(membership_maps(layer, 8, 8), first)
    for width in range(1, 3 * MAX_CACHED_SIZES):
        layer.members(2, width)
        assert len(layer._members_by_size) <= MAX_CACHED_SIZES


def test_focus_swin_is_swin_t_but_for_its_attention_and_position():
    from mmpretrain.models import SwinTransformer

    def shapes(model, *left_out):
        named = model.named_parameters()
        return sorted(p.shape for name, p in named if not any(word in name for word in left_out))

    focus_shapes = shapes(FocusSwin(), 'position', 'focus_weight')
    assert focus_shapes == shapes(SwinTransformer('tiny'), 'relative_position', 'norm3')


@pytest.mark.parametrize(
    ('call', 'message'),
    [
        (lambda: FocusGroupAttention(8, 3, 4, 16), 'must divide'),
        (lambda: FocusGroupAttention(8, 2, 0, 16), 'num_groups'),
        (lambda: FocusGroupAttention(8, 2, 4, (4, 4, 4)), 'grid must be'),
        (lambda: FocusGroupAttention(8, 2, 4, 0), 'grid must be'),
        (lambda: FocusGroupAttention(8, 2, 4, 16, 'best'), "'partition', 'topk'"),
        (lambda: FocusGroupAttention(8, 2, 4, (4, 4))(torch.ones(1, 20, 8)), 'hw_shape'),
        (lambda: FocusGroupAttention(8, 2, 4, (4, 4))(torch.ones(1, 20, 8), (4, 4)), '4×4'),
        (lambda: FocusGroupAttention(8, 2, 4, 16)(torch.ones(1, 16, 8), (4, 4)), 'sequence'),
        (lambda: FocusGroupAttention(8, 2, 4, 16)(torch.ones(1, 8, 4, 4)), 'batch, tokens, 8'),
        (lambda: micro_focus(window_sizes=(7, 4, 2, 1)), 'no argument window_sizes'),
        (lambda: micro_focus(num_groups=49), 'four positive'),
        (lambda: micro_focus(start='swin'), "'random', 'cross', 'local'"),
        (lambda: micro_swin(output_stride=16), 'output_stride must be one of 32'),
        (lambda: micro_swin(arch='base'), "one of 'tiny'"),
        (lambda: micro_swin(norm_cfg=dict(type='BN')), "one of 'LN'"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_evaluation_chooses_the_groups_again_only_when_w_has_changed():
    layer = FocusGroups(4, (4, 4), 'partition', 'random').eval()
    first = layer.members(4, 4)
    assert layer.members(4, 4) is first
    layer.focus_weight.data.copy_(layer.initial_weight('cross'))  # An EMA hook does this.
    assert layer.members(4, 4).tokens[0].tolist() == [0, 2, 8, 10]
