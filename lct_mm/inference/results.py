"""What a model found in one image. A result draws and serialises itself."""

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

TOP_K = 5
#: The classes that a picture lists: a classifier's best, and a segmenter's largest.
CAPTIONS, LEGEND = 3, 12
NOTEBOOK_SIDE = 960


@dataclass(frozen=True, kw_only=True, eq=False)
class Result(ABC):
    #: (height, width, 3), RGB and upright.
    image: np.ndarray = field(repr=False)
    classes: Sequence[str] = field(repr=False)
    palette: Sequence[Colour] = field(repr=False)
    path: Path | None = None
    #: In a video, the frame's number from 0, and its time in seconds.
    frame: int | None = field(default=None, repr=False)
    time: float | None = field(default=None, repr=False)

    if TYPE_CHECKING:  # which arrays there are depends on the file that was loaded

        def __getattr__(self, name: str) -> np.ndarray: ...

    def plot(self, max_side: int | None = None) -> Image.Image:
        """The image with the prediction drawn on it."""
        self._draw(canvas := Canvas(self.image, max_side))
        return canvas.picture

    def to_dict(self) -> dict[str, Any]:
        """The result in plain types, as ``predictions.json`` has it."""
        source = dict(path=self.path and str(self.path), frame=self.frame, time=self.time)
        height, width = self.image.shape[:2]
        known = {key: value for key, value in source.items() if value is not None}
        return dict(known, width=width, height=height, **self._findings())

    def _repr_png_(self) -> bytes:
        self.plot(NOTEBOOK_SIDE).save(content := io.BytesIO(), 'PNG')
        return content.getvalue()

    def _entry(self, label: int, **more: Any) -> dict[str, Any]:
        return {'label': label, 'class': self.classes[label], **more}

    def _caption(self, label: int, score: float = np.nan) -> str:
        return drawn_name(label, self.classes) + ('' if np.isnan(score) else f' {score:.2f}')

    @staticmethod
    @abstractmethod
    def predicted(sample: Any) -> dict[str, Any]:
        """This class's arrays, from the prediction in one of the libraries' data samples."""

    @staticmethod
    @abstractmethod
    def record(arrays: dict[str, Any], sample: Any) -> None:
        """The way back, for the libraries' metrics."""

    @staticmethod
    @abstractmethod
    def labelled(sample: Any, classes: int) -> dict[str, Any] | None:
        """The same from its labels, if it has any. Their scores are NaN."""

    @abstractmethod
    def _draw(self, canvas: Canvas) -> None: ...

    @abstractmethod
    def _findings(self) -> dict[str, Any]: ...


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassificationResult(Result):
    #: One for each class, in label order.
    scores: np.ndarray

    @property
    def label(self) -> int:
        return int(self.scores.argmax())

    @staticmethod
    def predicted(sample: Any) -> dict[str, Any]:
        return dict(scores=_array(sample.pred_score.float()))

    @staticmethod
    def record(arrays: dict[str, Any], sample: Any) -> None:
        scores = torch.from_numpy(arrays['scores'])
        sample.set_pred_score(scores).set_pred_label(scores.argmax())

    @staticmethod
    def labelled(sample: Any, classes: int) -> dict[str, Any] | None:
        if 'gt_label' not in sample:
            return None
        return dict(scores=np.where(np.isin(range(classes), _array(sample.gt_label)), np.nan, 0))

    def _best(self, count: int) -> list[tuple[int, float]]:
        order = np.argsort(-np.nan_to_num(self.scores, nan=1), kind='stable')[:count]
        return [(label, float(self.scores[label])) for label in order.tolist()]

    def _draw(self, canvas: Canvas) -> None:
        best = [each for each in self._best(CAPTIONS) if each[1] != 0]
        canvas.legend([(self._caption(*each), self.palette[each[0]]) for each in best])

    def _findings(self) -> dict[str, Any]:
        return dict(top=[self._entry(label, score=round(s, 4)) for label, s in self._best(TOP_K)])


@dataclass(frozen=True, kw_only=True, eq=False)
class DetectionResult(Result):
    #: (objects, 4): left, top, right and bottom, in the image's pixels.
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    #: (objects, height, width) booleans, from a model that segments instances.
    masks: np.ndarray | None = field(default=None, repr=False)

    @staticmethod
    def above(arrays: dict[str, Any], score_thr: float) -> dict[str, Any]:
        """Of a result's arrays, the detections that score more than this."""
        kept = arrays['scores'] > score_thr
        return {name: each[kept] for name, each in arrays.items() if each is not None}

    @staticmethod
    def predicted(sample: Any) -> dict[str, Any]:
        found = sample.pred_instances
        return dict(
            boxes=_array(found.bboxes.float()),
            scores=_array(found.scores.float()),
            labels=_array(found.labels.long()),
            masks=_array(found.masks) if 'masks' in found else None,
        )

    @staticmethod
    def record(arrays: dict[str, Any], sample: Any) -> None:
        boxes, scores, labels = (torch.from_numpy(arrays[k]) for k in ('boxes', 'scores', 'labels'))
        sample.pred_instances = InstanceData(bboxes=boxes, scores=scores, labels=labels)

    @staticmethod
    def labelled(sample: Any, classes: int) -> dict[str, Any] | None:
        if 'bboxes' not in (truth := sample.get('gt_instances', ())):
            return None
        boxes = _array(getattr(truth.bboxes, 'tensor', truth.bboxes))
        return dict(boxes=boxes, scores=np.full(len(boxes), np.nan), labels=_array(truth.labels))

    def _rows(self) -> list[tuple[int, float, list[float]]]:
        columns = (each.tolist() for each in (self.labels, self.scores, self.boxes))
        return list(zip(*columns, strict=True))

    def _draw(self, canvas: Canvas) -> None:
        if self.masks is not None and len(self.masks):
            owners = self.labels[self.masks.argmax(axis=0)]
            canvas.tint(np.where(self.masks.any(axis=0), owners, len(self.palette)), self.palette)
        rows = self._rows()[::-1]  # the best come last, and lie on top
        canvas.make_room(len(rows) or 1)
        for label, _, box in rows:
            canvas.box(box, self.palette[label])
        for label, score, box in rows:
            canvas.tag(self._caption(label, score), box, self.palette[label])

    def _findings(self) -> dict[str, Any]:
        detections = [
            self._entry(label, score=round(score, 4), box=[round(edge, 1) for edge in box])
            for label, score, box in self._rows()
        ]
        return dict(detections=detections)


@dataclass(frozen=True, kw_only=True, eq=False)
class SegmentationResult(Result):
    #: (height, width): each pixel's label.
    mask: np.ndarray

    @staticmethod
    def predicted(sample: Any) -> dict[str, Any]:
        return dict(mask=_array(sample.pred_sem_seg.data[0].int()))

    @staticmethod
    def record(arrays: dict[str, Any], sample: Any) -> None:
        sample.pred_sem_seg = PixelData(data=torch.from_numpy(arrays['mask'])[None].long())

    @staticmethod
    def labelled(sample: Any, classes: int) -> dict[str, Any] | None:
        return dict(mask=_array(sample.gt_sem_seg.data[0])) if 'gt_sem_seg' in sample else None

    def _areas(self) -> dict[int, int]:
        count = len(self.classes)  # row by row, since NumPy counts in a 64-bit copy
        counts = np.sum([np.bincount(row, minlength=count)[:count] for row in self.mask], axis=0)
        return {label: count for label, count in enumerate(counts.tolist()) if count}

    def _draw(self, canvas: Canvas) -> None:
        canvas.tint(self.mask, self.palette)
        areas = self._areas()
        largest = sorted(areas, key=lambda label: -areas[label])[:LEGEND]
        canvas.legend([(self._caption(label), self.palette[label]) for label in sorted(largest)])

    def _findings(self) -> dict[str, Any]:
        return dict(regions=[self._entry(label, pixels=n) for label, n in self._areas().items()])


RESULT_TYPES: dict[Task, type[Result]] = {
    CLASSIFICATION: ClassificationResult,
    DETECTION: DetectionResult,
    SEGMENTATION: SegmentationResult,
}


def _array(tensor: Any) -> np.ndarray:
    return tensor.cpu().numpy()
