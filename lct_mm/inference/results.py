"""A model's prediction for one image, which can be drawn and written as JSON."""

import io
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from mmengine.structures import InstanceData, PixelData
from PIL import Image

from ..tasks import CLASSIFICATION, DETECTION, SEGMENTATION
from ..tasks.base import Task
from .drawing import Canvas, Colour, drawn_name

#: The number of a classifier's best classes that the JSON lists.
TOP_K = 5
#: The number of a classifier's best classes that a picture lists.
MAX_CLASSIFICATION_LEGEND = 3
#: The number of a segmenter's largest classes that a picture lists.
MAX_SEGMENTATION_LEGEND = 12
#: The limit of a picture's longer side in a notebook.
NOTEBOOK_SIDE = 960


@dataclass(frozen=True, kw_only=True, eq=False)
class Result(ABC):
    """A model's prediction for one image, as a :class:`Predictor` returns it.

    Each task has a subclass, which adds the prediction as NumPy arrays:

    - classification: ``scores``, with one for each class, and ``label``, the best class;
    - detection: ``boxes``, ``scores`` and ``labels``, and ``masks`` for instance segmentation;
    - segmentation: ``mask``, with a label for each pixel.

    Attributes:
        image: The upright image, as (height, width, 3) RGB.
        classes: The class names, in label order.
        palette: The RGB colour of each class.
        path: The image's or video's file, or None for an image that was given in memory.
        frame: In a video, the frame's number from 0. Otherwise None.
        time: In a video, the frame's time in seconds. Otherwise None.

    Example:
        >>> result = lct_mm.load('ssdlite_lct_tiny')('photo.jpg')
        >>> print(result.boxes, result.scores, result.labels)
        >>> result.plot().save('found.jpg')
    """

    image: np.ndarray = field(repr=False)
    classes: Sequence[str] = field(repr=False)
    palette: Sequence[Colour] = field(repr=False)
    path: Path | None = None
    frame: int | None = field(default=None, repr=False)
    time: float | None = field(default=None, repr=False)

    # A type checker cannot know the subclass, which depends on the file that was loaded.
    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> np.ndarray: ...

    def plot(self, max_side: int | None = None) -> Image.Image:
        """Draw the prediction on a copy of the image.

        Args:
            max_side: Shrink the picture if its longer side would exceed this many pixels.

        Returns:
            An RGB PIL image. A small image is enlarged, so that the text is legible.
        """
        canvas = Canvas(self.image, max_side)
        self._draw(canvas)
        return canvas.picture

    def to_dict(self) -> dict[str, Any]:
        """Return the result in plain Python types, like its entry in ``predictions.json``.

        Returns:
            The image's ``width`` and ``height``; its ``path``, ``frame`` and ``time`` where it has
            them; and a classifier's ``top``, a detector's ``detections`` or a segmenter's
            ``regions``.
        """
        source = dict(path=self.path and str(self.path), frame=self.frame, time=self.time)
        height, width = self.image.shape[:2]
        known = {key: value for key, value in source.items() if value is not None}
        return dict(known, width=width, height=height, **self._json_fields())

    def _repr_png_(self) -> bytes:
        """Return the picture that a notebook shows for this result."""
        buffer = io.BytesIO()
        self.plot(NOTEBOOK_SIDE).save(buffer, 'PNG')
        return buffer.getvalue()

    def _json_entry(self, label: int, **more: Any) -> dict[str, Any]:
        """Return a JSON object with a label, its class name, and any further fields."""
        return {'label': label, 'class': self.classes[label], **more}

    def _caption(self, label: int, score: float = np.nan) -> str:
        """Return the text to draw for a label: the class name, and the score unless it is NaN."""
        return drawn_name(label, self.classes) + ('' if np.isnan(score) else f' {score:.2f}')

    @staticmethod
    @abstractmethod
    def prediction_arrays(sample: Any) -> dict[str, Any]:
        """Return this class's array fields, from the prediction in an OpenMMLab data sample."""

    @staticmethod
    @abstractmethod
    def store_prediction(arrays: dict[str, Any], sample: Any) -> None:
        """Put this class's arrays into a data sample as its prediction, for metrics to score."""

    @staticmethod
    @abstractmethod
    def ground_truth_arrays(sample: Any, class_count: int) -> dict[str, Any] | None:
        """Return this class's array fields from a data sample's ground truth, or None without any.

        The score of a true class or box is NaN, so that its caption shows no score.
        """

    @abstractmethod
    def _draw(self, canvas: Canvas) -> None:
        """Draw the prediction on a canvas that holds the image."""

    @abstractmethod
    def _json_fields(self) -> dict[str, Any]:
        """Return the task's own part of :meth:`to_dict`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassificationResult(Result):
    """A classifier's prediction.

    Attributes:
        scores: (classes,): each class's score, in label order.
    """

    scores: np.ndarray

    @property
    def label(self) -> int:
        """The label of the class with the highest score."""
        return int(self.scores.argmax())

    @staticmethod
    def prediction_arrays(sample: Any) -> dict[str, Any]:
        return dict(scores=_to_numpy(sample.pred_score.float()))

    @staticmethod
    def store_prediction(arrays: dict[str, Any], sample: Any) -> None:
        scores = torch.from_numpy(arrays['scores'])
        sample.set_pred_score(scores).set_pred_label(scores.argmax())

    @staticmethod
    def ground_truth_arrays(sample: Any, class_count: int) -> dict[str, Any] | None:
        if 'gt_label' not in sample:
            return None
        is_true_class = np.isin(range(class_count), _to_numpy(sample.gt_label))
        return dict(scores=np.where(is_true_class, np.nan, 0))

    def _top_classes(self, count: int) -> list[tuple[int, float]]:
        """Return (label, score) for the ``count`` best classes, best first. NaN ranks as 1."""
        order = np.argsort(-np.nan_to_num(self.scores, nan=1), kind='stable')[:count]
        return [(label, float(self.scores[label])) for label in order.tolist()]

    def _draw(self, canvas: Canvas) -> None:
        lines = [
            (self._caption(label, score), self.palette[label])
            for label, score in self._top_classes(MAX_CLASSIFICATION_LEGEND)
            if score != 0
        ]
        canvas.legend(lines)

    def _json_fields(self) -> dict[str, Any]:
        best = self._top_classes(TOP_K)
        return dict(top=[self._json_entry(label, score=round(score, 4)) for label, score in best])


@dataclass(frozen=True, kw_only=True, eq=False)
class DetectionResult(Result):
    """A detector's prediction.

    Attributes:
        boxes: (objects, 4): left, top, right and bottom, in the image's pixels.
        scores: (objects,): each box's score.
        labels: (objects,): each box's label.
        masks: (objects, height, width) booleans from a model that segments instances, or None.
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    masks: np.ndarray | None = field(default=None, repr=False)

    @staticmethod
    def filter_by_score(arrays: dict[str, Any], score_thr: float) -> dict[str, Any]:
        """Return the array fields of only those detections that score above ``score_thr``."""
        kept = arrays['scores'] > score_thr
        return {name: array[kept] for name, array in arrays.items() if array is not None}

    @staticmethod
    def prediction_arrays(sample: Any) -> dict[str, Any]:
        instances = sample.pred_instances
        return dict(
            boxes=_to_numpy(instances.bboxes.float()),
            scores=_to_numpy(instances.scores.float()),
            labels=_to_numpy(instances.labels.long()),
            masks=_to_numpy(instances.masks) if 'masks' in instances else None,
        )

    @staticmethod
    def store_prediction(arrays: dict[str, Any], sample: Any) -> None:
        sample.pred_instances = InstanceData(
            bboxes=torch.from_numpy(arrays['boxes']),
            scores=torch.from_numpy(arrays['scores']),
            labels=torch.from_numpy(arrays['labels']),
        )

    @staticmethod
    def ground_truth_arrays(sample: Any, class_count: int) -> dict[str, Any] | None:
        truth = sample.get('gt_instances', ())
        if 'bboxes' not in truth:
            return None
        boxes = _to_numpy(getattr(truth.bboxes, 'tensor', truth.bboxes))
        return dict(boxes=boxes, scores=np.full(len(boxes), np.nan), labels=_to_numpy(truth.labels))

    def _rows(self) -> list[tuple[int, float, list[float]]]:
        """Return (label, score, box) for each detection, in plain Python types."""
        columns = self.labels.tolist(), self.scores.tolist(), self.boxes.tolist()
        return list(zip(*columns, strict=True))

    def _draw(self, canvas: Canvas) -> None:
        if self.masks is not None and len(self.masks):
            owners = self.labels[self.masks.argmax(axis=0)]
            canvas.tint(np.where(self.masks.any(axis=0), owners, len(self.palette)), self.palette)
        # The best detections are drawn last, so that they lie on top.
        rows = self._rows()[::-1]
        canvas.fit_text_size(len(rows) or 1)
        for label, _, box in rows:
            canvas.box(box, self.palette[label])
        for label, score, box in rows:
            canvas.tag(self._caption(label, score), box, self.palette[label])

    def _json_fields(self) -> dict[str, Any]:
        detections = [
            self._json_entry(label, score=round(score, 4), box=[round(edge, 1) for edge in box])
            for label, score, box in self._rows()
        ]
        return dict(detections=detections)


@dataclass(frozen=True, kw_only=True, eq=False)
class SegmentationResult(Result):
    """A segmenter's prediction.

    Attributes:
        mask: (height, width): each pixel's label.
    """

    mask: np.ndarray

    @staticmethod
    def prediction_arrays(sample: Any) -> dict[str, Any]:
        return dict(mask=_to_numpy(sample.pred_sem_seg.data[0].int()))

    @staticmethod
    def store_prediction(arrays: dict[str, Any], sample: Any) -> None:
        sample.pred_sem_seg = PixelData(data=torch.from_numpy(arrays['mask'])[None].long())

    @staticmethod
    def ground_truth_arrays(sample: Any, class_count: int) -> dict[str, Any] | None:
        return dict(mask=_to_numpy(sample.gt_sem_seg.data[0])) if 'gt_sem_seg' in sample else None

    def _pixel_counts(self) -> dict[int, int]:
        """Return the number of pixels of each class that occurs in the mask, by label."""
        class_count = len(self.classes)
        # Counting row by row saves memory, because bincount makes a 64-bit copy of its input.
        by_row = [np.bincount(row, minlength=class_count)[:class_count] for row in self.mask]
        counts = np.sum(by_row, axis=0).tolist()
        return {label: count for label, count in enumerate(counts) if count}

    def _draw(self, canvas: Canvas) -> None:
        canvas.tint(self.mask, self.palette)
        areas = self._pixel_counts()
        largest = sorted(areas, key=lambda label: -areas[label])[:MAX_SEGMENTATION_LEGEND]
        canvas.legend([(self._caption(label), self.palette[label]) for label in sorted(largest)])

    def _json_fields(self) -> dict[str, Any]:
        counts = self._pixel_counts().items()
        return dict(regions=[self._json_entry(label, pixels=count) for label, count in counts])


RESULT_TYPES: dict[Task, type[Result]] = {
    CLASSIFICATION: ClassificationResult,
    DETECTION: DetectionResult,
    SEGMENTATION: SegmentationResult,
}


def _to_numpy(tensor: Any) -> np.ndarray:
    return tensor.cpu().numpy()
