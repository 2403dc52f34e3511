"""Runs an exported file for a predictor."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..common.errors import InputError, as_input_error
from ..datasets.image_reader import ImageReader
from ..inference.backend import resize_mask
from ..tasks import CLASSIFICATION, SEGMENTATION
from . import nms, require_onnx
from .metadata import REMEDY, Metadata, read_metadata
from .runtime import Session

#: The default for a file whose batch size is free.
BATCH_SIZE = 4


class OnnxBackend:
    def __init__(self, session: Session, metadata: Metadata) -> None:
        self.session, self.metadata = session, metadata
        self.task, self.classes, self.palette = metadata.task, metadata.classes, metadata.palette
        batch, channels, *_ = session.input_shape
        self.fixed_batch = batch if isinstance(batch, int) else None
        self.batch_size = self.fixed_batch or BATCH_SIZE
        color_type = {1: 'grayscale', 3: 'color'}.get(channels, 'unchanged')
        self.reader = ImageReader(color_type, pixel_range=metadata.pixel_range)
        self.channels = channels

    @classmethod
    def from_file(cls, path: Path) -> 'OnnxBackend':
        require_onnx(['onnxruntime'])
        with as_input_error(OSError, f'{path} cannot be read', 'Check the path.'):
            session = Session(path.read_bytes(), name=str(path))
        metadata = read_metadata(session.metadata, path)
        if session.input_shape[2:] != [metadata.preprocessing.height, metadata.preprocessing.width]:
            raise InputError(f'The metadata of {path} is not that of its input. {REMEDY}')
        return cls(session, metadata)

    def prepare(self, pixels: np.ndarray) -> Any:
        return *self.metadata.preprocessing(pixels), pixels.shape[:2]

    def run(self, batch: Sequence[Any]) -> list[dict[str, Any]]:
        found, count = [], self.fixed_batch or len(batch)
        for start in range(0, len(batch), count):
            part = batch[start : start + count]
            images = [image for image, *_ in part] + [part[0][0]] * (count - len(part))
            outputs = self.session(torch.from_numpy(np.stack(images)))
            found += [self._arrays(outputs, index, *each[1:]) for index, each in enumerate(part)]
        return found

    def _arrays(
        self, outputs: list[Tensor], index: int, resized: Sequence[int], size: Sequence[int]
    ) -> dict[str, Any]:
        if self.task is CLASSIFICATION:
            return dict(scores=outputs[0][index].numpy())
        if self.task is SEGMENTATION:
            return dict(mask=resize_mask(outputs[0][index].numpy(), size))
        if len(outputs) == len(nms.CANDIDATES):
            boxes, scores, labels = (each[index] for each in outputs)
            kept = nms.suppress(boxes, scores, labels, self.metadata.nms or {})
        else:
            boxes, scores, labels, kept = *outputs[:3], outputs[3] == index
        boxes = boxes[kept] - boxes.new_tensor(self.metadata.preprocessing.origin(resized) * 2)
        boxes *= boxes.new_tensor([size[1] / resized[1], size[0] / resized[0]] * 2)
        return dict(boxes=boxes.numpy(), scores=scores[kept].numpy(), labels=labels[kept].numpy())
