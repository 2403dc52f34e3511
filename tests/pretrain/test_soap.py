import pytest
import torch

from lct_mm.pretrain.soap import Soap


def remaining_loss(optimizer_of, shape):
    """After fitting a layer whose inputs are strongly correlated."""
    torch.manual_seed(0)
    mixing = torch.linalg.qr(torch.randn(16, 16)).Q * torch.logspace(0, -2, 16)
    goal, weight = torch.randn(shape), torch.randn(shape, requires_grad=True)
    optimizer = optimizer_of([weight])
    for step in range(200):
        optimizer.param_groups[0]['lr'] = 0.1 * (1 - step / 200)
        error = (weight - goal).movedim(1, -1) @ mixing @ torch.randn(16, 64)
        optimizer.zero_grad()
        error.square().mean().backward()
        optimizer.step()
    return (weight - goal).square().mean().item()


@pytest.mark.parametrize('shape', [(8, 16), (8, 16, 3, 3)])
def test_it_beats_adam_on_correlated_inputs(shape):
    soap = remaining_loss(lambda weights: Soap(weights, lr=0.1), shape)
    assert soap < remaining_loss(torch.optim.Adam, shape) / 1.5


def test_steps_follow_each_tensors_size():
    small = torch.randn(4, 6, requires_grad=True)
    large = (100 * small).detach().requires_grad_()
    before = small.clone(), large.clone()
    small.grad = large.grad = torch.randn(4, 6)
    Soap([small, large], lr=0.01).step()
    assert not torch.equal(small, before[0])
    torch.testing.assert_close(large - before[1], 100 * (small - before[0]), atol=1e-3, rtol=0)


def test_tensors_of_one_shape_move_as_each_would_alone():
    torch.manual_seed(0)
    together = [(scale * torch.randn(6, 5, 3, 3)).requires_grad_() for scale in (1, 10)]
    alone = [each.detach().clone().requires_grad_() for each in together]
    optimizers = [Soap(each, lr=0.01) for each in (together, alone[:1], alone[1:])]
    for _ in range(10):
        for first, second in zip(together, alone, strict=True):
            first.grad = second.grad = torch.randn(6, 5, 3, 3)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(together, alone, rtol=0, atol=5e-3)
