"""A candidate, made ready to be called over and over in one mode."""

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
from ...deploy.runtime import Session, to_onnx, without_raw
from ...upstream.dynamo import lift_recompile_limit
from . import preparation
from .candidates import Candidate
from .options import EXPORTED
from .training_step import TrainingStep


@dataclass(frozen=True)
class TimingOptions:
    device: str = 'cpu'
    batch: int = 1
    #: Of the PyTorch modes but plain. None stands for fp32, or in training for `train`'s choice.
    precision: str | None = None
    train: bool = False
    #: Whether a training step loads its batch from the config's dataset.
    real_data: bool = False

    def check(self, modes: list[str]) -> None:
        kind = check_device(self.device).type
        if kind not in ('cpu', 'cuda'):
            raise InputError(f'Only cpu and cuda can be timed, not {self.device}.')
        for mode in modes:
            if self.train and mode in ('deploy', *EXPORTED):
                raise InputError(f'Mode {mode} cannot train. Choose plain, eager or compiled.')
            if mode == 'graphs' and kind != 'cuda':
                raise InputError('Mode graphs needs a GPU. Pass --device cuda.')
            if mode in EXPORTED and (kind, self.precision or 'fp32') != ('cpu', 'fp32'):
                raise InputError(f'Mode {mode} takes only --device cpu and --precision fp32.')
            if mode in EXPORTED:
                import_openvino() if mode.startswith('openvino') else require_onnx()
        if self.train and self.batch < 2:
            raise InputError('BatchNorm cannot train on one image. Pass --batch-size 2 or more.')


@dataclass
class Run:
    call: Callable[[], Any]
    #: The PyTorch model, or ONNX Runtime's with its input. OpenVINO's is not kept.
    model: Any
    image: Tensor | None = None
    step: TrainingStep | None = None


def prepare(
    candidate: Candidate, built: Any, size: tuple[int, int], mode: str, timing: TimingOptions
) -> Run:
    model, task = copy.deepcopy(built), candidate.model.task
    if mode == 'plain':
        preparation.keep_channels_first(model)
    elif mode != 'eager' and not timing.train:
        preparation.for_inference(model)
    batch = dummy_batch(task, model, timing.batch, size)
    if mode in EXPORTED:
        image = torch.stack(batch['inputs']).float()
        exported = without_raw(to_onnx(GRAPHS[task](model, size), image))
        exported = quantize(exported, [image]) if mode.endswith('int8') else exported
        if mode.startswith('openvino'):
            compiled = OpenVINOSession(exported, 'bf16' if mode.endswith('bf16') else 'fp32')
            return Run(lambda: compiled(image), None, image)
        session = Session(exported)
        return Run(lambda: session(image), exported, image)
    if timing.train:
        return _training_run(candidate, model.to(timing.device), batch, mode, timing)

    data = model.to(timing.device).data_preprocessor(batch, False)
    inputs, samples = data['inputs'], data['data_samples']
    dtype = (
        torch.float32 if mode == 'plain' else getattr(torch, PRECISIONS[timing.precision or 'fp32'])
    )
    if mode not in ('plain', 'eager'):
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        model.to(memory_format=torch.channels_last)
    call = _inference(model.to(dtype), inputs.to(dtype), samples, task.decodes)
    return Run(_in_mode(call, model, mode), model)


def _training_run(
    candidate: Candidate, model: Any, batch: dict, mode: str, timing: TimingOptions
) -> Run:
    cfg = copy.deepcopy(candidate.model.cfg)
    cfg.precision = 'fp32' if mode == 'plain' else timing.precision or cfg.get('precision', 'auto')
    step = TrainingStep(cfg, model, batch, timing.device, timing.real_data, mode)
    return Run(_in_mode(step, model, mode) if mode == 'plain' else step, model, step=step)


def _in_mode(call: Callable[[], Any], model: Any, mode: str) -> Callable[[], Any]:
    if mode == 'plain':
        return _explicitly(call, preparation.kernel_holders(model))
    if mode not in ('compiled', 'graphs'):
        return call
    call()  # what is cached on the first call, as focus groups are, must outlive a CUDA graph
    lift_recompile_limit()
    for part in model.children():
        if part is not model.data_preprocessor:
            options = 'reduce-overhead' if mode == 'graphs' else 'default'
            part.forward = torch.compile(part.forward, mode=options, dynamic=False)
    return _as_one_step(call) if mode == 'graphs' else call


def _inference(model: Any, inputs: Tensor, samples: list, decodes: bool) -> Callable[[], Any]:
    mode = 'predict' if decodes else 'tensor'
    # A prediction is written into its sample, where it would outlive the call.
    return torch.no_grad()(lambda: model(inputs, [each.new() for each in samples], mode=mode))


def _explicitly(call: Callable[[], Any], holders: list[Any]) -> Callable[[], Any]:
    def plain() -> Any:
        with preparation.explicit_attention(holders):
            return call()

    return plain


def _as_one_step(call: Callable[[], Any]) -> Callable[[], Any]:
    """Or each part's CUDA graph would free the outputs of the part before it."""

    def step() -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        return call()

    return step
