"""Checks of the GPU's code paths that need no GPU."""

import math

import pytest
import torch
from helpers import AS_FOCUS, micro_model
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

from lct_mm.configuration.dummy_data import dummy_batch
from lct_mm.engine.acceleration import accelerate, set_training_precision
from lct_mm.tasks import get_task

pytestmark = pytest.mark.skipif(torch.__version__ < '2.6', reason='needs a recent PyTorch')
each_task = pytest.mark.parametrize('task', ['cls', 'det', 'seg'])


def ready(task, folder, precision):
    cfg, model = micro_model(task, folder, AS_FOCUS * (task == 'cls'))
    accelerate(model.train())
    set_training_precision(model, precision)
    return model, model.data_preprocessor(dummy_batch(get_task(cfg), model, 2, (150, 150)), True)


@each_task
def test_fp16_with_loss_scaling_takes_a_finite_step(task, tmp_path):
    model, data = ready(task, tmp_path, 'amp')
    optimizer, scaler = torch.optim.SGD(model.parameters(), 0.1), torch.amp.GradScaler('cpu', 8.0)
    before = model.backbone.stem[0].conv.weight.clone()
    with torch.autocast('cpu', torch.float16):
        loss, _ = model.parse_losses(model(**data, mode='loss'))
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    assert math.isfinite(loss.item())
    assert not torch.equal(before, model.backbone.stem[0].conv.weight)


class OnMetaDevice(TorchDispatchMode):
    """Fails where an operation mixes tensors of the stand-in device with ones left on the CPU.

    Values that would need the device's data are made up.
    """

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        tensors = [each for each in tree_flatten((args, kwargs))[0] if torch.is_tensor(each)]
        devices = {each.device.type for each in tensors if each.dim()}
        assert len(devices) < 2 or kernel is torch.ops.aten.copy_.default, kernel
        if kernel is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            return args[0].new_ones((), device='cpu').item()
        if kernel is torch.ops.aten.nonzero.default and args[0].is_meta:
            return args[0].new_empty((3, args[0].dim()), dtype=torch.long)
        return kernel(*args, **(kwargs or {}))


@each_task
def test_a_step_leaves_no_tensor_on_the_cpu(task, tmp_path):
    model, data = ready(task, tmp_path, 'fp32')
    model.to('meta')
    samples = [each.to('meta') for each in data['data_samples']]
    with OnMetaDevice():
        loss, _ = model.parse_losses(model(data['inputs'].to('meta'), samples, mode='loss'))
        loss.backward()
        with pytest.raises(AssertionError):
            torch.ones(2) + torch.ones(2, device='meta')
    assert model.backbone.stem[0].conv.weight.grad.is_meta
