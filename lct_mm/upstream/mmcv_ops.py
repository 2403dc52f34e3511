"""A stand-in for ``mmcv._ext``, the compiled ops. mmdet and mmseg import it; mmcv-lite lacks it."""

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

EXT_MODULE = 'mmcv._ext'
#: RoIAlign's ``pool_mode`` for average pooling.
AVERAGE_POOL_MODE = 1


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
    """A module in place of ``mmcv._ext``, with the ops that torchvision has, computed in fp32.

    Every other op raises ``MissingOpError`` when it is called. Like the compiled ops, all except
    ``nms`` write their result into the tensor ``out``.
    """

    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        boxes = boxes.float()
        # With offset 1, mmcv counts a box's last row and column as inside it.
        boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
        return torchvision.ops.nms(boxes, scores.float(), iou_threshold)

    @staticmethod
    def roi_align_forward(
        maps: Tensor, rois: Tensor, out: Tensor, *_: Tensor, **options: Any
    ) -> None:
        out.copy_(_roi_align(maps.float(), rois, **options))

    @staticmethod
    def roi_align_backward(
        grad: Tensor, rois: Tensor, _y: Tensor, _x: Tensor, out: Tensor, **options: Any
    ) -> None:
        # The op is linear, so its gradient is the same at the zeros in `out`.
        out.copy_(_gradient(partial(_roi_align, rois=rois, **options), out, grad))

    @staticmethod
    def sigmoid_focal_loss_forward(
        logits: Tensor, labels: Tensor, weight: Tensor, out: Tensor, **options: float
    ) -> None:
        out.copy_(_focal_loss(logits.float(), labels, weight, **options))

    @staticmethod
    def sigmoid_focal_loss_backward(
        logits: Tensor, labels: Tensor, weight: Tensor, out: Tensor, **options: Any
    ) -> None:
        loss = partial(_focal_loss, labels=labels, weight=weight, **options)
        out.copy_(_gradient(loss, logits, torch.ones_like(logits)))

    def __getattr__(self, op: str) -> Callable[..., NoReturn]:
        if op.startswith('_'):
            raise AttributeError(op)

        def missing(*args: object, **kwargs: object) -> NoReturn:
            raise MissingOpError(op)

        return missing


def _roi_align(
    maps: Tensor,
    rois: Tensor,
    aligned_height: int,
    aligned_width: int,
    pool_mode: int,
    **options: Any,
) -> Tensor:
    """Run torchvision's RoIAlign with the arguments of mmcv's op. Max pooling raises an error."""
    if pool_mode != AVERAGE_POOL_MODE:
        raise MissingOpError('roi_align with max pooling')
    return torchvision.ops.roi_align(maps, rois.float(), (aligned_height, aligned_width), **options)


def _focal_loss(logits: Tensor, labels: Tensor, weight: Tensor, **options: float) -> Tensor:
    """Return the sigmoid focal loss of each logit, times its label's ``weight`` if there are any.

    The label one past the last class is the background.
    """
    targets = F.one_hot(labels, logits.shape[1] + 1)[:, :-1].to(logits.dtype)
    loss = torchvision.ops.sigmoid_focal_loss(logits, targets, **options)
    return loss * weight[labels, None] if weight.numel() else loss


@torch.enable_grad()
def _gradient(op: Callable[[Tensor], Tensor], at: Tensor, grad: Tensor) -> Tensor:
    """Return the gradient of ``op``'s input at the point ``at``, given its output's ``grad``."""
    at = at.detach().float().requires_grad_()
    return torch.autograd.grad(op(at), at, grad.float())[0]


def repair(_mmcv: ModuleType) -> None:
    """Install the stand-in as ``mmcv._ext``, unless mmcv has its compiled ops."""
    if EXT_MODULE in sys.modules or find_spec(EXT_MODULE) is not None:
        return
    stand_in = StandIn(EXT_MODULE)
    # Without a loader, mmengine's `mmcv_full_available()` rightly stays False.
    stand_in.__spec__ = ModuleSpec(EXT_MODULE, loader=None)
    sys.modules[EXT_MODULE] = stand_in
    when_imported('mmcv.ops.multi_scale_deform_attn', _use_pytorch_attention)


def _use_pytorch_attention(module: Any) -> None:
    """Make deformable attention use its PyTorch code. On a GPU it would call the missing op."""
    module.IS_CUDA_AVAILABLE = False
