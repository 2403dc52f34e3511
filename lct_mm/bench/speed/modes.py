"""A candidate, made ready to be called over and over in one mode."""

import copy
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...configuration.dummy_data import dummy_batch
from ...defaults import PRECISIONS
from ...deploy import require_onnx
from ...deploy.graphs import GRAPHS
from ...deploy.int8 import quantize
from ...deploy.runtime import Session, to_onnx, without_raw
from ...devices import check_device
from ...errors import InputError
from ...upstream.dynamo import lift_recompile_limit
from . import preparation
from .candidates import Candidate
from .options import EXPORTED


@dataclass(frozen=True)
class TimingOptions:
    device: str = 'cpu'
    batch: int = 1
    #: Of the PyTorch modes but plain. Training in half precision means autocast.
    precision: str = 'fp32'
    train: bool = False

    def check(self, modes: list[str]) -> None:
        kind = check_device(self.device).type
        if kind not in ('cpu', 'cuda'):
            raise InputError(f'Only cpu and cuda can be timed, not {self.device}.')
        for mode in modes:
            if self.train and mode in ('deploy', *EXPORTED):
                raise InputError(f'Mode {mode} cannot train. Choose plain, eager or compiled.')
            if mode == 'graphs' and kind != 'cuda':
                raise InputError('Mode graphs needs a GPU. Pass --device cuda.')
            if mode in EXPORTED and (kind, self.precision) != ('cpu', 'fp32'):
                raise InputError(f'Mode {mode} takes only --device cpu and --precision fp32.')
            if mode in EXPORTED:
                require_onnx()
        if self.train and self.batch < 2:
            raise InputError('BatchNorm cannot train on one image. Pass --batch-size 2 or more.')


@dataclass
class Run:
    call: Callable[[], Any]
    #: The PyTorch model, or the ONNX one with its input.
    model: Any
    image: Tensor | None = None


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
        exported = quantize(exported, [image]) if mode == 'int8' else exported
        session = Session(exported)
        return Run(lambda: session(image), exported, image)

    data = model.to(timing.device).data_preprocessor(batch, False)
    inputs, samples = data['inputs'], data['data_samples']
    dtype = torch.float32 if mode == 'plain' else getattr(torch, PRECISIONS[timing.precision])
    if mode != 'plain' and (timing.train or mode != 'eager'):
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        model.to(memory_format=torch.channels_last)
    if mode in ('compiled', 'graphs'):
        lift_recompile_limit()
        for part in model.children():
            if part is not model.data_preprocessor:
                options = 'reduce-overhead' if mode == 'graphs' else 'default'
                part.forward = torch.compile(part.forward, mode=options, dynamic=False)
    if timing.train:
        call = _training_step(model, inputs, samples, dtype)
    else:
        call = _inference(model.to(dtype), inputs.to(dtype), samples, task.decodes)
    if mode == 'plain':
        call = _explicitly(call, preparation.kernel_holders(model))
    return Run(_as_one_step(call) if mode == 'graphs' else call, model)


def _inference(model: Any, inputs: Tensor, samples: list, decodes: bool) -> Callable[[], Any]:
    mode = 'predict' if decodes else 'tensor'
    # A prediction is written into its sample, where it would outlive the call.
    return torch.no_grad()(lambda: model(inputs, [each.new() for each in samples], mode=mode))


def _training_step(model: Any, inputs: Tensor, samples: list, dtype: torch.dtype) -> Callable:
    model.train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

    def step() -> None:
        with nullcontext() if dtype == torch.float32 else torch.autocast(inputs.device.type, dtype):
            loss, _ = model.parse_losses(model(inputs, samples, mode='loss'))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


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
