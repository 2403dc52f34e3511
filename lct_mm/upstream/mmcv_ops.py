"""mmdet's and mmseg's models import ``mmcv._ext``, the compiled ops, which mmcv-lite lacks."""

import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NoReturn

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor

from ..common.errors import InputError
from .import_hooks import when_imported

NAME = 'mmcv._ext'
AVERAGE = 1  # RoIAlign's pool_mode


class MissingOpError(InputError, NotImplementedError):
    """A compiled op was called in an environment without it."""

    def __init__(self, op: str) -> None:
        super().__init__(op)
        self.op = op

    def __str__(self) -> str:
        return (
            f"This model needs mmcv's compiled op {self.op!r}, which mmcv-lite lacks. Use an "
            'environment with full mmcv: `micromamba create -n mm -c conda-forge mmcv=2.1.0`, '
            'and the rest as in docs/install.md.'
        )


class StandIn(ModuleType):
    """Serves the ops that torchvision has, in fp32. Every other op raises when it is called.

    Like the compiled ones, most write their result into a tensor that they are given.
    """

    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        boxes = boxes.float()
        # With offset 1, mmcv counts a box's last row and column as inside it.
        boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
        return torchvision.ops.nms(boxes, scores.float(), iou_threshold)

    @staticmethod
    def roi_align_forward(maps: Tensor, rois: Tensor, out: Tensor, *_: Tensor, **how: Any) -> None:
        out.copy_(_roi_align(maps.float(), rois, **how))

    @staticmethod
    def roi_align_backward(
        grad: Tensor, rois: Tensor, _y: Tensor, _x: Tensor, out: Tensor, **how: Any
    ) -> None:
        # The op is linear, so its gradient is the same at the zeros in `out`.
        out.copy_(_gradient(partial(_roi_align, rois=rois, **how), out, grad))

    @staticmethod
    def sigmoid_focal_loss_forward(
        logits: Tensor, labels: Tensor, weight: Tensor, out: Tensor, **how: float
    ) -> None:
        out.copy_(_focal_loss(logits.float(), labels, weight, **how))

    @staticmethod
    def sigmoid_focal_loss_backward(
        logits: Tensor, labels: Tensor, weight: Tensor, out: Tensor, **how: Any
    ) -> None:
        loss = partial(_focal_loss, labels=labels, weight=weight, **how)
        out.copy_(_gradient(loss, logits, torch.ones_like(logits)))

    def __getattr__(self, op: str) -> Callable[..., NoReturn]:
        if op.startswith('_'):
            raise AttributeError(op)

        def missing(*args: object, **kwargs: object) -> NoReturn:
            raise MissingOpError(op)

        return missing


def _roi_align(
    maps: Tensor, rois: Tensor, aligned_height: int, aligned_width: int, pool_mode: int, **how: Any
) -> Tensor:
    if pool_mode != AVERAGE:
        raise MissingOpError('roi_align with max pooling')
    return torchvision.ops.roi_align(maps, rois.float(), (aligned_height, aligned_width), **how)


def _focal_loss(logits: Tensor, labels: Tensor, weight: Tensor, **how: float) -> Tensor:
    """The label one past the last class is the background."""
    targets = F.one_hot(labels, logits.shape[1] + 1)[:, :-1].to(logits.dtype)
    loss = torchvision.ops.sigmoid_focal_loss(logits, targets, **how)
    return loss * weight[labels, None] if weight.numel() else loss


@torch.enable_grad()
def _gradient(op: Callable[[Tensor], Tensor], at: Tensor, grad: Tensor) -> Tensor:
    at = at.detach().float().requires_grad_()
    return torch.autograd.grad(op(at), at, grad.float())[0]


def repair(_mmcv: ModuleType) -> None:
    if NAME in sys.modules or find_spec(NAME) is not None:
        return
    stand_in = StandIn(NAME)
    # Without a loader, mmengine's `mmcv_full_available()` rightly stays False.
    stand_in.__spec__ = ModuleSpec(NAME, loader=None)
    sys.modules[NAME] = stand_in
    when_imported('mmcv.ops.multi_scale_deform_attn', _use_pytorch_attention)


def _use_pytorch_attention(module: Any) -> None:
    """Deformable attention would pick its compiled op wherever there is a GPU."""
    module.IS_CUDA_AVAILABLE = False
