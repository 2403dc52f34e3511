"""mmdet's and mmseg's models import ``mmcv._ext``, the compiled ops, which mmcv-lite lacks."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import NoReturn

import torchvision
from torch import Tensor

NAME = 'mmcv._ext'


class StandIn(ModuleType):
    """Serves NMS from torchvision. Every other op can be imported, and raises when called."""

    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        boxes = boxes.float()  # torchvision has no half-precision NMS on CPU
        # With offset 1, mmcv counts a box's last row and column as inside it.
        boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
        return torchvision.ops.nms(boxes, scores.float(), iou_threshold)

    def __getattr__(self, op: str) -> Callable[..., NoReturn]:
        if op.startswith('_'):
            raise AttributeError(op)

        def missing(*args: object, **kwargs: object) -> NoReturn:
            raise MissingOpError(
                f"This model needs mmcv's compiled op {op!r}, which mmcv-lite lacks. Use an "
                "environment with full mmcv 2.1.0, such as conda-forge's (see docs/install.md)."
            )

        return missing


class MissingOpError(NotImplementedError):
    """A compiled op was called in an environment without it."""


def repair() -> None:
    if NAME in sys.modules or find_spec(NAME) is not None:
        return
    stand_in = StandIn(NAME)
    # Without a loader, mmengine's `mmcv_full_available()` rightly stays False.
    stand_in.__spec__ = ModuleSpec(NAME, loader=None)
    sys.modules[NAME] = stand_in
