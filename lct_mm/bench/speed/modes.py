"""Prepares a model to be called repeatedly in one of the benchmark's modes."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...common.defaults import PRECISIONS
from ...common.devices import check_device
from ...common.errors import InputError
from ...configuration.dummy_data import dummy_batch
from ...deploy import require_onnx
from ...deploy.graphs import GRAPHS
from ...deploy.int8 import quantize
from ...deploy.openvino import OpenVINOSession, import_openvino
from ...deploy.runtime import OnnxSession, to_onnx, without_raw_output
from ...upstream.dynamo import lift_recompile_limit
from . import preparation
from .candidates import Candidate
from .options import EXPORTED_MODES
from .training_step import TrainingStep


@dataclass(frozen=True)
class TimingOptions:
    """The settings that all models of one benchmark share."""

    device: str = 'cpu'
    batch: int = 1
    #: The precision of the PyTorch modes, except plain, which is always fp32. None means fp32 for
    #: inference, and for training whatever `lct-mm train` would choose.
    precision: str | None = None
    train: bool = False
    #: Whether a training step loads its batch from the config's dataset.
    real_data: bool = False

    def check(self, modes: list[str]) -> None:
        """Raise an ``InputError`` if a mode cannot run with these options, or lacks a package."""
        device_type = check_device(self.device).type
        if device_type not in ('cpu', 'cuda'):
            raise InputError(f'Only cpu and cuda can be timed, not {self.device}.')
        is_cpu_fp32 = device_type == 'cpu' and (self.precision or 'fp32') == 'fp32'
        for mode in modes:
            if self.train and mode in ('deploy', *EXPORTED_MODES):
                raise InputError(f'Mode {mode} cannot train. Choose plain, eager or compiled.')
            if mode == 'graphs' and device_type != 'cuda':
                raise InputError('Mode graphs needs a GPU. Pass --device cuda.')
            if mode in EXPORTED_MODES and not is_cpu_fp32:
                raise InputError(f'Mode {mode} takes only --device cpu and --precision fp32.')
            if mode.startswith('openvino'):
                import_openvino()
            elif mode in EXPORTED_MODES:
                require_onnx()
        if self.train and self.batch < 2:
            raise InputError('BatchNorm cannot train on one image. Pass --batch-size 2 or more.')


@dataclass
class PreparedModel:
    """A model that is ready to be timed in one mode."""

    #: Runs one batch of inference, or one training step.
    call: Callable[[], Any]
    #: The PyTorch model or the ONNX model. It is None for OpenVINO.
    model: Any
    #: The input of an exported model. It is None in the PyTorch modes.
    image: Tensor | None = None
    #: The training step, if training is timed.
    step: TrainingStep | None = None


def prepare(
    candidate: Candidate, built: Any, size: tuple[int, int], mode: str, timing: TimingOptions
) -> PreparedModel:
    """Return a copy of the ``built`` model, set up to run in ``mode`` on a batch of ``size``."""
    model = copy.deepcopy(built)
    task = candidate.model.task
    if mode == 'plain':
        preparation.keep_channels_first(model)
    elif mode != 'eager' and not timing.train:
        preparation.for_inference(model)
    batch = dummy_batch(task, model, timing.batch, size)
    if mode in EXPORTED_MODES:
        image = torch.stack(batch['inputs']).float()
        exported = without_raw_output(to_onnx(GRAPHS[task](model, size), image))
        if mode.endswith('int8'):
            exported = quantize(exported, [image])
        if mode.startswith('openvino'):
            compiled = OpenVINOSession(exported, 'bf16' if mode.endswith('bf16') else 'fp32')
            return PreparedModel(lambda: compiled(image), None, image)
        session = OnnxSession(exported)
        return PreparedModel(lambda: session(image), exported, image)
    if timing.train:
        return _prepare_training(candidate, model.to(timing.device), batch, mode, timing)

    data = model.to(timing.device).data_preprocessor(batch, False)
    inputs, samples = data['inputs'], data['data_samples']
    precision = 'fp32' if mode == 'plain' else (timing.precision or 'fp32')
    dtype = getattr(torch, PRECISIONS[precision])
    if mode not in ('plain', 'eager'):
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        model.to(memory_format=torch.channels_last)
    call = _inference_call(model.to(dtype), inputs.to(dtype), samples, task.decodes)
    return PreparedModel(_apply_mode(call, model, mode), model)


def _prepare_training(
    candidate: Candidate, model: Any, batch: dict, mode: str, timing: TimingOptions
) -> PreparedModel:
    """Return the model with a ``call`` that takes one training step. Mode plain is in fp32."""
    cfg = copy.deepcopy(candidate.model.cfg)
    cfg.precision = 'fp32' if mode == 'plain' else timing.precision or cfg.get('precision', 'auto')
    step = TrainingStep(cfg, model, batch, timing.device, timing.real_data, mode)
    return PreparedModel(
        _apply_mode(step, model, mode) if mode == 'plain' else step, model, step=step
    )


def _apply_mode(call: Callable[[], Any], model: Any, mode: str) -> Callable[[], Any]:
    """Return ``call`` as it runs in ``mode``.

    Mode plain gets explicit attention. Modes compiled and graphs compile the model's parts in
    place. Other modes need no change.
    """
    if mode == 'plain':
        return _with_explicit_attention(call, preparation.kernel_holders(model))
    if mode not in ('compiled', 'graphs'):
        return call
    # The first call fills caches, such as the focus groups. It runs uncompiled, because a CUDA
    # graph would reuse the cached tensors' memory.
    call()
    lift_recompile_limit()
    for part in model.children():
        if part is not model.data_preprocessor:
            options = 'reduce-overhead' if mode == 'graphs' else 'default'
            part.forward = torch.compile(part.forward, mode=options, dynamic=False)
    return _as_one_graph_step(call) if mode == 'graphs' else call


def _inference_call(model: Any, inputs: Tensor, samples: list, decodes: bool) -> Callable[[], Any]:
    """Return a function that runs the model without gradients, and with decoding if ``decodes``."""
    mode = 'predict' if decodes else 'tensor'

    @torch.no_grad()
    def call() -> Any:
        # Predictions are written into the samples. New samples keep them from outliving the call.
        return model(inputs, [sample.new() for sample in samples], mode=mode)

    return call


def _with_explicit_attention(call: Callable[[], Any], holders: list[Any]) -> Callable[[], Any]:
    """Wrap ``call`` so that it computes attention by explicit matrix products."""

    def plain() -> Any:
        with preparation.explicit_attention(holders):
            return call()

    return plain


def _as_one_graph_step(call: Callable[[], Any]) -> Callable[[], Any]:
    """Wrap ``call`` so that CUDA graphs treat each call as one step.

    Otherwise each part's graph would free the outputs of the part before it.
    """

    def step() -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        return call()

    return step
