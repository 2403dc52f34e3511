"""Runs an exported file for a predictor."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..common.errors import InputError, as_input_error
from ..datasets.image_reader import ImageReader
from . import require_onnx
from .handlers import EXPORT_HANDLERS
from .metadata import REMEDY, Metadata, read_metadata
from .runtime import OnnxSession

#: The default batch size for a file that was exported with a dynamic batch.
DEFAULT_BATCH_SIZE = 4


class OnnxBackend:
    """A predictor's back end for an exported file, which needs no config or checkpoint."""

    def __init__(self, session: OnnxSession, metadata: Metadata) -> None:
        self.session = session
        self.metadata = metadata
        self.task = metadata.task
        self.handler = EXPORT_HANDLERS[self.task]
        self.classes = metadata.classes
        self.palette = metadata.palette
        batch, channels, *_ = session.input_shape
        self.fixed_batch = batch if isinstance(batch, int) else None
        self.batch_size = self.fixed_batch or DEFAULT_BATCH_SIZE
        color_type = {1: 'grayscale', 3: 'color'}.get(channels, 'unchanged')
        self.reader = ImageReader(color_type, pixel_range=metadata.pixel_range)
        self.channels = channels

    @classmethod
    def from_file(cls, path: Path) -> 'OnnxBackend':
        """Open an ``.onnx`` file that ``lct-mm export`` wrote, and check its metadata."""
        require_onnx(['onnxruntime'])
        with as_input_error(OSError, f'{path} cannot be read', 'Check the path.'):
            session = OnnxSession(path.read_bytes(), name=str(path))
        metadata = read_metadata(session.metadata, path)
        if session.input_shape[2:] != [metadata.preprocessing.height, metadata.preprocessing.width]:
            raise InputError(f'The metadata of {path} is not that of its input. {REMEDY}')
        return cls(session, metadata)

    def prepare(self, pixels: np.ndarray) -> Any:
        """Return the file's input for an image, the image's resized size, and its original size."""
        image, resized_size = self.metadata.preprocessing(pixels)
        return image, resized_size, pixels.shape[:2]

    def run(self, batch: Sequence[Any]) -> list[dict[str, Any]]:
        """Return each prepared image's ``Result`` arrays, in the original image's coordinates."""
        predictions = []
        chunk_size = self.fixed_batch or len(batch)
        for start in range(0, len(batch), chunk_size):
            chunk = batch[start : start + chunk_size]
            images = [image for image, _, _ in chunk]
            # A file with a fixed batch size needs a full batch, so a short one repeats an image.
            images += [images[0]] * (chunk_size - len(chunk))
            outputs = self.session(torch.from_numpy(np.stack(images)))
            predictions += [
                self.handler.read_outputs(outputs, index, self.metadata, resized_size, image_size)
                for index, (_, resized_size, image_size) in enumerate(chunk)
            ]
        return predictions
