"""``train --compile`` and the fused optimiser learn what the plain step learns."""

import copy

import pytest
import torch
from helpers import AS_FOCUS, micro_model
from mmengine.optim import build_optim_wrapper
from torch.testing import assert_close

from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.configuration.dummy_data import dummy_batch
from lct_mm.engine.acceleration import accelerate, set_training_precision
from lct_mm.engine.compilation import CompiledNetwork
from lct_mm.engine.fused_optimizer import fuse_steps
from lct_mm.tasks import get_task

pytestmark = pytest.mark.skipif(torch.__version__ < '2.6', reason='needs a recent PyTorch')


@pytest.mark.parametrize(
    ('task', 'extra', 'precision'),
    [('cls', AS_FOCUS, 'fp32'), ('det', '', 'bf16'), ('seg', '', 'fp32')],
    ids=['cls-focus', 'det-bf16', 'seg'],
)
def test_the_network_is_one_graph_with_the_same_loss_and_gradients(
    task, extra, precision, tmp_path, graphs
):
    cfg, model = micro_model(task, tmp_path, extra + "\nmodel['backbone']['drop_path_rate'] = 0.3")
    accelerate(model.train())
    set_training_precision(model, precision)
    batch, results = dummy_batch(get_task(cfg), model, 3, (72, 72)), []
    batch['inputs'] = [torch.rand(3, 72, 72) * 255 for _ in range(3)]

    def step(model):
        torch.manual_seed(0)
        data = model.data_preprocessor(copy.deepcopy(batch), True)
        loss, _ = model.parse_losses(model(**data, mode='loss'))
        loss.backward()
        results.append((loss, [each.grad for each in model.parameters()], model.state_dict()))

    step(copy.deepcopy(model))
    compiled = CompiledNetwork(model, cuda_graphs=False)
    assert len(compiled.network.head_forwards) == (2 if task == 'seg' else 1)
    with compiled.in_use():
        step(model)
    assert len(graphs) == 1
    tolerance = 1e-4 if precision == 'fp32' else 2e-2
    assert_close(*results, atol=tolerance, rtol=tolerance)


def test_a_compiled_run_resumes_and_saves_what_a_plain_run_does(project_of, graphs):
    """This config accumulates and has an EMA. The last batch of each epoch is smaller."""
    saved = []
    for flags in (['--no-compile'], ['--compile']):
        project = project_of('cls', flags[0])
        options = ['randomness.seed=0', 'train_dataloader.dataset.indices=11']
        project.train(*flags, '--precision', 'fp32', '--epochs', 1, options=options).ok()
        assert ('Compiling' in project.train('--resume', '--epochs', 2).ok().out) == bool(graphs)
        saved.append(read_checkpoint(project.last))
    assert graphs
    plain, compiled = saved
    assert plain['optimizer']['param_groups'] == compiled['optimizer']['param_groups']
    for part in ('state_dict', 'ema_state_dict'):
        assert_close(plain[part], compiled[part], atol=1e-3, rtol=1e-3)


def test_a_pass_does_not_overwrite_the_gradients_of_the_pass_before(tmp_path, monkeypatch):
    """A CUDA graph returns its gradients in the same memory each time. This stands in for one."""
    weight, memory = torch.nn.Parameter(torch.ones(1)), torch.zeros(1)

    def replay(inputs):
        memory.copy_(inputs)
        weight.grad = memory if weight.grad is None else weight.grad.add_(memory)

    monkeypatch.setattr(torch, 'compile', lambda *_, **__: replay)
    model = torch.nn.Module()
    model.weight, model.extract_feat = weight, None
    with CompiledNetwork(model, cuda_graphs=True).in_use():
        for _ in range(2):
            for value in (1.0, 10.0, 100.0):
                model.extract_feat(torch.tensor([value]))
            assert weight.grad.item() == 111
            model.zero_grad()


def test_the_fused_optimiser_takes_the_same_steps_and_saves_the_same_state(tmp_path):
    cfg, model = micro_model('det', tmp_path)
    cfg.optim_wrapper.paramwise_cfg.custom_keys.neck = dict(lr_mult=4)
    results, kernels = [], []
    for fuses in (False, True):
        torch.manual_seed(0)
        trained = copy.deepcopy(model)
        optimizer = build_optim_wrapper(trained, cfg.optim_wrapper).optimizer
        if fuses:
            fuse_steps(optimizer)
        for _ in range(3):
            for parameter in trained.parameters():
                parameter.grad = torch.randn_like(parameter)
            with torch.autograd.profiler.profile() as profile:
                optimizer.step()
            optimizer.param_groups[0]['lr'] /= 2
        kernels.append(len(profile.function_events))
        results.append((trained.state_dict(), optimizer.state_dict()))
    (weights, state), (fused_weights, fused_state) = results
    assert_close((weights, state['state']), (fused_weights, fused_state['state']))
    assert state['param_groups'] == fused_state['param_groups']
    assert kernels[1] < kernels[0] / 2
