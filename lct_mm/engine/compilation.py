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
FIRST_VERSION = '2.4'
#: After this many passes, a run is told if most of them could not use the compiled network.
PASSES_TO_JUDGE = 50


class CompiledNetwork:
    """Runs a model's layers compiled, for inputs of the first batch's shape.

    Any other shape, such as an epoch's last batch, runs uncompiled: that is quicker than compiling
    again. The model keeps its own parameters and their names, so checkpoints do not change.

    Args:
        model: A whole mmpretrain, mmdet or mmseg model, on its device.
        cuda_graphs: Record the kernels once, and then launch them all with one call.
    """

    def __init__(self, model: Any, cuda_graphs: bool) -> None:
        if torch.__version__ < FIRST_VERSION:
            raise InputError(f'--compile needs PyTorch {FIRST_VERSION} or later. Leave it out.')
        if not hasattr(model, 'extract_feat'):
            raise InputError('--compile needs a model that has extract_feat. Leave it out.')
        self.network, self.cuda_graphs = Network(model, 'loss'), cuda_graphs
        mode = 'reduce-overhead' if cuda_graphs else 'default'
        self.compiled = torch.compile(self.network.forward, mode=mode, dynamic=False)
        self.shape: torch.Size | None = None
        self.passes = self.compiled_passes = 0
        self.gradients_are_borrowed = False

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Use the compiled network inside the block. Validation runs uncompiled."""
        self.network.route(self._run)
        try:
            yield
        finally:
            self.network.unroute()

    def _run(self, inputs: Tensor) -> Any:
        self.passes += 1
        if self.passes == PASSES_TO_JUDGE and self.compiled_passes < self.passes / 2:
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
        """A step's first gradients lie in the CUDA graph's memory, which the next pass reuses."""
        with_gradient = [each for each in self.network.parameters() if each.grad is not None]
        if self.gradients_are_borrowed:
            for parameter in with_gradient:
                parameter.grad = parameter.grad.clone()  # type: ignore[union-attr]
        self.gradients_are_borrowed = not with_gradient


class CompileHook(Hook):
    """Compiles the network for the training steps of a run."""

    def before_train(self, runner: Any) -> None:
        compiled = CompiledNetwork(runner.bare_model, cuda_graphs=runner.device != 'cpu')
        runner.model.train_step = compiled.in_use()(runner.model.train_step)
        for average in runner.timetable.ema_models:
            # An EMA reads this counter once for each tensor, which on a GPU is a wait each time.
            average.steps = average.steps.cpu()
