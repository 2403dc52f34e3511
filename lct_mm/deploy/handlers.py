"""The handling of an exported file that differs between tasks, in one class for each task.

What the file itself computes is in ``graphs.py``.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from ..inference.boxes import box_iou
from ..inference.handlers import resize_mask
from ..tasks import CLASSIFICATION, DETECTION, SEGMENTATION
from ..tasks.base import Size, Task
from . import nms
from .metadata import Metadata

#: When two detectors are compared, only the detections that score above this need a match.
AGREEMENT_SCORE_THR = 0.3
#: Two detections of one class match if their IoU is above this.
AGREEMENT_IOU = 0.8
#: When two segmenters are compared, a class with a smaller share of the pixels is left out.
MIN_CLASS_AREA = 0.01

#: For each image, the ``Result`` arrays of two models.
PredictionPairs = Iterable[tuple[dict[str, Any], dict[str, Any]]]
#: The config of one step of a pipeline. It is empty if the pipeline has no such step.
Step = Mapping[str, Any]


@dataclass(frozen=True)
class ResizeMode:
    """How a test pipeline fits an image to the model's input."""

    #: ``Preprocessing.mode``.
    name: str
    #: The pipeline's ``Pad`` step, or the settings of an equivalent one.
    pad: Step
    crop_fraction: float = 1.0


class ExportHandler(ABC):
    """How one task's exported file gets its input, and how its outputs are read and compared."""

    #: Whether the file can end in non-maximum suppression.
    has_nms = False

    def resize_mode(self, resize: Step, crop: Step, pad: Step, input_size: Size) -> ResizeMode:
        """Return the mode that matches a test pipeline's resize, centre crop and pad steps.

        By default, that is ``'crop'`` if the pipeline has a crop, and otherwise ``'stretch'``.
        """
        if not crop:
            return ResizeMode('stretch', pad)
        crop_side = min(np.ravel(crop['crop_size']).tolist())
        scale = resize.get('scale', crop_side + crop.get('crop_padding', 32))
        resized_side = min(side for side in np.ravel(scale).tolist() if side > 0)
        return ResizeMode('crop', pad, crop_fraction=min(1.0, crop_side / resized_side))

    @abstractmethod
    def read_outputs(
        self,
        outputs: list[Tensor],
        index: int,
        metadata: Metadata,
        resized_size: Size,
        image_size: Size,
    ) -> dict[str, Any]:
        """Return one image's ``Result`` arrays, in the original image's coordinates.

        Args:
            outputs: The file's outputs for a whole batch.
            index: The image's position in that batch.
            metadata: The file's metadata.
            resized_size: The image's height and width after resizing, before any padding or crop.
            image_size: The original image's height and width.
        """

    def agreement(self, pairs: PredictionPairs) -> float:
        """Return how far two models' predictions agree, from 0 to 1, or NaN if there are none."""
        values = self._agreement_values(pairs)
        return float(np.mean(values)) if values else math.nan

    @abstractmethod
    def _agreement_values(self, pairs: PredictionPairs) -> Sequence[float]:
        """Return the values from 0 to 1 whose mean is the agreement of two models."""


class ClassifierHandler(ExportHandler):
    def read_outputs(
        self,
        outputs: list[Tensor],
        index: int,
        metadata: Metadata,
        resized_size: Size,
        image_size: Size,
    ) -> dict[str, Any]:
        return dict(scores=outputs[0][index].numpy())

    def _agreement_values(self, pairs: PredictionPairs) -> Sequence[float]:
        """Return, for each image, whether both models predict the same class."""
        return [first['scores'].argmax() == second['scores'].argmax() for first, second in pairs]


class DetectorHandler(ExportHandler):
    has_nms = True

    def resize_mode(self, resize: Step, crop: Step, pad: Step, input_size: Size) -> ResizeMode:
        """Return the mode ``'center'``, ``'pad'`` or ``'stretch'``. A detector never crops."""
        if crop:
            # This is CenterNet's RandomCenterCropPad, which only pads at test time.
            return ResizeMode('center', dict(size=input_size, pad_val=crop.get('mean') or 0))
        keeps_ratio = not resize or resize.get('keep_ratio')
        return ResizeMode('pad' if keeps_ratio else 'stretch', pad)

    def read_outputs(
        self,
        outputs: list[Tensor],
        index: int,
        metadata: Metadata,
        resized_size: Size,
        image_size: Size,
    ) -> dict[str, Any]:
        """Return one image's detections, after applying NMS if the file has left that out."""
        if len(outputs) == len(nms.CANDIDATE_OUTPUTS):
            boxes, scores, labels = (output[index] for output in outputs)
            kept = nms.suppress(boxes, scores, labels, metadata.nms or {})
        else:
            boxes, scores, labels, image_index = outputs[:4]
            kept = image_index == index
        left, top = metadata.preprocessing.origin(resized_size)
        x_scale = image_size[1] / resized_size[1]
        y_scale = image_size[0] / resized_size[0]
        boxes = boxes[kept] - boxes.new_tensor([left, top, left, top])
        boxes *= boxes.new_tensor([x_scale, y_scale, x_scale, y_scale])
        return dict(boxes=boxes.numpy(), scores=scores[kept].numpy(), labels=labels[kept].numpy())

    def _agreement_values(self, pairs: PredictionPairs) -> Sequence[float]:
        """Return, for each confident detection of either model, whether the other has it too."""
        has_match: list[bool] = []
        for first, second in pairs:
            is_same: Any = box_iou(first['boxes'], second['boxes']) > AGREEMENT_IOU
            is_same &= first['labels'][:, None] == second['labels']
            has_match.extend(is_same.any(axis=1)[first['scores'] > AGREEMENT_SCORE_THR])
            has_match.extend(is_same.any(axis=0)[second['scores'] > AGREEMENT_SCORE_THR])
        return has_match


class SegmenterHandler(ExportHandler):
    def read_outputs(
        self,
        outputs: list[Tensor],
        index: int,
        metadata: Metadata,
        resized_size: Size,
        image_size: Size,
    ) -> dict[str, Any]:
        return dict(mask=resize_mask(outputs[0][index].numpy(), image_size))

    def _agreement_values(self, pairs: PredictionPairs) -> Sequence[float]:
        """Return the IoU of the two models' masks over all images, for each class that is not rare.

        The share of equal pixels would flatter a model that predicts only the background.
        """
        shared: Counter[int] = Counter()
        total: Counter[int] = Counter()
        for first, second in pairs:
            shared.update(_count_labels(first['mask'][first['mask'] == second['mask']]))
            total.update(_count_labels(np.append(first['mask'], second['mask'])))
        frequent = [label for label, area in total.items() if area > MIN_CLASS_AREA * total.total()]
        return [shared[label] / (total[label] - shared[label]) for label in frequent]


EXPORT_HANDLERS: dict[Task, ExportHandler] = {
    CLASSIFICATION: ClassifierHandler(),
    DETECTION: DetectorHandler(),
    SEGMENTATION: SegmenterHandler(),
}


def _count_labels(labels: np.ndarray) -> dict[int, int]:
    """Return how often each label occurs in a flat array."""
    return dict(enumerate(np.bincount(labels).tolist()))
