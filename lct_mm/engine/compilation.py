"""Trains a model's network under ``torch.compile``, and on a GPU as CUDA graphs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.logging import print_log
from torch import Tensor

from ..common.errors import InputError, library_errors
from .network import Network

#: Earlier versions cannot compile mmengine's modules as one graph.
MIN_TORCH_VERSION = '2.4'
#: After this many passes, a warning is logged if most of them could not use the compiled network.
PASSES_BEFORE_WARNING = 50


class CompiledNetwork:
    """Runs a model's layers compiled, for inputs of the first batch's shape.

    Any other shape, such as an epoch's last batch, runs uncompiled: that is quicker than compiling
    again. The model keeps its own parameters and their names, so checkpoints do not change.

    Args:
        model: A whole mmpretrain, mmdet or mmseg model, on its device.
        cuda_graphs: Record the kernels once, and then launch them all with one call.
    """

    def __init__(self, model: Any, cuda_graphs: bool) -> None:
        if torch.__version__ < MIN_TORCH_VERSION:
            raise InputError(f'--compile needs PyTorch {MIN_TORCH_VERSION} or later. Leave it out.')
        if not hasattr(model, 'extract_feat'):
            raise InputError('--compile needs a model that has extract_feat. Leave it out.')
        self.network = Network(model, 'loss')
        self.cuda_graphs = cuda_graphs
        mode = 'reduce-overhead' if cuda_graphs else 'default'
        self.compiled = torch.compile(self.network.forward, mode=mode, dynamic=False)
        self.shape: torch.Size | None = None
        self.passes = self.compiled_passes = 0
        self.gradients_in_graph_memory = False

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Make the model use the compiled network inside the block, and its own layers after it."""
        self.network.route(self._run)
        try:
            yield
        finally:
            self.network.unroute()

    def _run(self, inputs: Tensor) -> Any:
        """Run the compiled network, or the uncompiled one if the shape is not the first batch's."""
        self.passes += 1
        if self.passes == PASSES_BEFORE_WARNING and self.compiled_passes < self.passes / 2:
            message = '--compile gains little here, because the batches differ in their shape.'
            print_log(message, 'current', logging.WARNING)
        if self.shape not in (None, inputs.shape):
            return self.network(inputs)
        self.compiled_passes += 1
        if self.cuda_graphs:
            self._keep_accumulated_gradients()
            torch.compiler.cudagraph_mark_step_begin()
        if self.shape is not None:
            return self.compiled(inputs)
        self.shape = inputs.shape
        print_log('Compiling the network. The first steps may take some minutes.', 'current')
        with library_errors('The network cannot be compiled', 'Train without --compile.'):
            return self.compiled(inputs)

    def _keep_accumulated_gradients(self) -> None:
        """Copy the gradients of a step's first pass out of the CUDA graph's memory.

        This is called before every pass, and copies only before a step's second pass, which would
        otherwise overwrite those gradients.
        """
        with_gradient = [
            parameter for parameter in self.network.parameters() if parameter.grad is not None
        ]
        if self.gradients_in_graph_memory:
            for parameter in with_gradient:
                parameter.grad = parameter.grad.clone()  # type: ignore[union-attr]
        self.gradients_in_graph_memory = not with_gradient


class CompileHook(Hook):
    """Compiles the network for the training steps of a run. Validation runs uncompiled."""

    def before_train(self, runner: Any) -> None:
        """Make each training step use the compiled network."""
        compiled = CompiledNetwork(runner.bare_model, cuda_graphs=runner.device != 'cpu')
        runner.model.train_step = compiled.in_use()(runner.model.train_step)
        for ema_model in runner.timetable.ema_models:
            # An EMA reads this counter once for each tensor, and each read would wait for the GPU.
            ema_model.steps = ema_model.steps.cpu()
