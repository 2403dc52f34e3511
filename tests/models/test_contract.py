"""What every backbone promises."""

import copy
from functools import partial

import pytest
import torch
from helpers import check_sizes, micro, micro_focus, micro_swin, python, randomize_weights, step
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.modules.batchnorm import _BatchNorm
from torch.testing import assert_close

from lct_mm import FocusLcT, FocusSwin, InputError, LcT

ALL = (0, 1, 2, 3)
BUILDERS = dict(
    LcT=micro,
    FocusLcT=micro_focus,
    TopK=partial(micro_focus, assignment='topk'),
    FocusSwin=micro_swin,
)
each_backbone = pytest.mark.parametrize('build', BUILDERS.values(), ids=BUILDERS)


@pytest.mark.parametrize('library', ['mmpretrain', 'mmdet', 'mmseg'])
def test_is_registered_where_only_one_library_is_installed(library):
    others = {'mmpretrain', 'mmdet', 'mmseg'} - {library}
    result = python(
        f'import sys; sys.modules.update(dict.fromkeys({others}))\n'
        f'import lct_mm; from {library}.registry import MODELS\n'
        "for name in 'LcT', 'FocusLcT', 'FocusSwin':\n"
        '    print(MODELS.build(dict(type=name, out_indices=1)).out_channels)'
    )
    if library == 'mmpretrain':
        assert result.stdout == '(72,)\n(72,)\n(192,)\n', result.stderr
    else:
        assert result.stdout == '(72,)\n(72,)\n', result.stderr
        assert 'Install mmpretrain' in result.stderr


@pytest.mark.parametrize(
    ('kind', 'arch'), [(FocusLcT, 'tiny'), (FocusLcT, 'base'), (FocusSwin, 'tiny'), (LcT, 'small')]
)
def test_a_real_size_has_its_declared_outputs_and_rising_layer_depths(kind, arch):
    model = kind(arch, out_indices=ALL)
    assert model.out_strides == (4, 8, 16, 32)
    check_sizes(model, 64, 96)
    found = [model.get_layer_depth(f'b.{name}', 'b.') for name, _ in model.named_parameters()]
    count = sum(model.settings['depths']) + 2
    assert found == sorted(found)
    assert set(found) == {(depth, count) for depth in range(count - 1)}
    assert model.get_layer_depth('head.fc.weight', 'b.') == (count - 1, count)


@each_backbone
@pytest.mark.parametrize('size', [(544, 544), (512, 683), (769, 769), (33, 47), (1, 1), (224, 224)])
def test_awkward_sizes(build, size):
    check_sizes(build(), *size)


@each_backbone
@settings(max_examples=15)
@given(st.integers(1, 100), st.integers(1, 100), st.lists(st.integers(-4, 3), min_size=1))
def test_any_size(build, height, width, out_indices):
    check_sizes(build(out_indices=out_indices), height, width)


@each_backbone
@settings(max_examples=15)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=4), st.integers(-1, 4))
def test_freezing_holds_from_construction_and_all_else_gets_a_gradient(build, out_indices, frozen):
    model = build(out_indices=out_indices, frozen_stages=frozen, in_channels=5)
    before = copy.deepcopy(model.state_dict())
    step(model, torch.randn(2, 5, 64, 64, requires_grad=True))

    def is_frozen(name):
        return (0 if name.startswith('stem') else int(name.split('.')[1]) + 1) <= frozen

    for name, parameter in model.named_parameters():
        assert parameter.requires_grad == (parameter.grad is not None) == (not is_frozen(name))
    for name, buffer in model.named_buffers():
        assert torch.equal(buffer, before[name]) == is_frozen(name)


@each_backbone
@pytest.mark.parametrize('frozen_stages', [-1, 1])
def test_with_cp_changes_neither_gradients_nor_statistics(build, frozen_stages):
    x, models = torch.randn(4, 3, 65, 70), []
    for with_cp in (False, True):
        model = randomize_weights(
            build(with_cp=with_cp, frozen_stages=frozen_stages, drop_path_rate=0.3)
        )
        calls = []
        model.stages[2].blocks[0].register_forward_pre_hook(lambda *_, c=calls: c.append(1))
        step(model, x)
        assert len(calls) == 1 + with_cp
        models.append(model)
    assert_close(*({n: p.grad for n, p in model.named_parameters()} for model in models))
    assert_close(*(model.state_dict() for model in models), atol=0, rtol=0)
    counters = [v for k, v in models[1].stages[2].named_buffers() if 'num_batches' in k]
    assert all(counter == 1 for counter in counters)


@each_backbone
def test_deploying_keeps_the_outputs_at_every_size(build):
    model = randomize_weights(build()).eval()
    inputs = [torch.randn(2, 3, 65, 70), torch.randn(1, 3, 96, 32)] * 2
    expected = [model(x) for x in inputs]
    model.switch_to_deploy()
    assert not any(isinstance(module, _BatchNorm) for module in model.modules())
    assert_close([model(x) for x in inputs], expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(InputError, match='deploy'):
        model.train()


@each_backbone
def test_a_classifiers_checkpoint_serves_every_stage(build, tmp_path):
    source = randomize_weights(build(out_indices=3))
    torch.save({f'backbone.{k}': v for k, v in source.state_dict().items()}, tmp_path / 'a.pth')
    for out_indices in (ALL, (0, 1)):
        init_cfg = dict(type='Pretrained', checkpoint=str(tmp_path / 'a.pth'))
        model = build(out_indices=out_indices, init_cfg=init_cfg)
        model.init_weights()
        assert all(torch.equal(v, source.state_dict()[k]) for k, v in model.state_dict().items())


@each_backbone
def test_no_argument_is_swallowed(build):
    with pytest.raises(InputError, match=r'no argument depth.*_delete_=True'):
        build(depth=50)
    with pytest.raises(InputError, match='Did you mean with_cp'):
        build(withcp=True)


@each_backbone
@pytest.mark.parametrize('state', ['training', 'deployed'])
def test_it_compiles_as_one_graph(build, state):
    if torch.__version__ < '2.4':
        pytest.skip("this torch's compiler takes too little of Python")
    torch.compiler.reset()
    model, x = randomize_weights(build(out_indices=(0, 1))), torch.randn(2, 3, 33, 40)
    if state == 'deployed':
        model.switch_to_deploy()
    compiled = copy.deepcopy(model)
    results = []
    for network in (model, torch.compile(compiled, fullgraph=True, backend='aot_eager')):
        outs = network(x)
        sum(out.square().sum() for out in outs).backward()
        results.append([*outs, *(p.grad for p in network.parameters())])
    assert_close(*results, atol=1e-3, rtol=1e-3)


@each_backbone
@pytest.mark.parametrize('dtype', [torch.float16, torch.bfloat16])
def test_it_trains_in_half_precision(build, dtype):
    device = 'cuda' if torch.cuda.is_available() else 'cpu'
    if (device, dtype) == ('cpu', torch.float16) and torch.__version__ < '2.4':
        pytest.skip('this torch has no fp16 autocast on a CPU')
    model, x = build(out_indices=1).to(device), torch.randn(4, 3, 33, 40, device=device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    target = None
    losses = []
    for _ in range(8):
        with torch.autocast(device, dtype):
            (out,) = model(x)
        target = torch.randn(out.shape, device=device) if target is None else target
        losses.append((out - target).square().mean())
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.9 * losses[0]
