"""Reads an image as a pipeline's ``LoadImageFromFile`` says, oriented to match its labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import mmcv
import numpy as np
from PIL import Image

from ..common.defaults import IMAGE_BACKEND
from ..common.errors import InputError, as_input_error
from .decoding import IMAGE_ERRORS, all_bands, frames, has_extra_band, open_image, render

#: Height and width.
Size = tuple[int, int]

#: The error for an image with a fourth band, which takes the image's path.
EXTRA_BAND_ERROR = (
    '{} has a band beside its colours that is not transparency, and would be lost. '
    'Save the three bands that the model should see, or see docs/own-data.md to use all.'
)


@dataclass(frozen=True)
class ImageReader:
    """Decodes images for one model. Every command builds it from the model's pipeline."""

    #: As in mmcv, such as ``'color'``, ``'grayscale'`` or ``'unchanged'``.
    color_type: str = 'color'
    #: ``'lct_mm'`` for this package's decoder, or the name of an mmcv backend.
    backend: str = IMAGE_BACKEND
    #: For images of more than 8 bits, the values that become black and white.
    pixel_range: Sequence[float] | None = None

    @classmethod
    def from_step(cls, step: Mapping[str, Any]) -> 'ImageReader':
        """Return the reader of a loading step's config, or of the built step's attributes."""
        backend = step.get('imdecode_backend') or 'cv2'
        settings = backend if isinstance(backend, Mapping) else dict(backend=backend)
        return cls(step.get('color_type', 'color'), **settings)

    @classmethod
    def from_pipeline(cls, pipeline: Sequence[Mapping[str, Any]]) -> 'ImageReader':
        """Return the reader of a pipeline config's first image loading step, or the default."""
        steps = (step for step in pipeline if 'LoadImage' in str(step['type']))
        return cls.from_step(next(steps, dict(imdecode_backend=IMAGE_BACKEND)))

    def read(
        self, path: str | Path, size: Size | None = None, content: bytes | None = None
    ) -> np.ndarray:
        """Return the pixels that the model gets, with the colours in BGR order.

        Args:
            path: The file. With ``content``, it is only the name for error messages.
            size: The height and width that the labels state. The image is turned upright, unless
                only its stored orientation has this size.
            content: The bytes of the file.
        """
        if self.backend != IMAGE_BACKEND:
            return self._read_with_mmcv(path, content)
        with open_image(path, content) as image:
            if self.color_type == 'unchanged':
                pixels = all_bands(image)
                check_size(path, [pixels.shape[:2]], size)
                return pixels
            if has_extra_band(image):
                raise InputError(EXTRA_BAND_ERROR.format(path))
            rendered = self._render(image, path, size)
            if self.color_type.startswith('grayscale'):
                return np.array(rendered.convert('L'))
            return _to_bgr(rendered)

    def view(
        self, path: str | Path, size: Size | None = None, max_side: int | None = None
    ) -> np.ndarray:
        """Return the image as 8-bit BGR to draw on, shrunk so that no side exceeds ``max_side``.

        ``size`` is as in :meth:`read`.
        """
        with open_image(path) as image:
            return _to_bgr(self._render(image, path, size, max_side))

    def _render(
        self, image: Image.Image, path: str | Path, size: Size | None, max_side: int | None = None
    ) -> Image.Image:
        """Return an opened image in 8 bits, oriented to match ``size``, within ``max_side``."""
        sizes = frames(image)
        check_size(path, sizes, size)
        upright = self.color_type != 'unchanged' and 'ignore_orientation' not in self.color_type
        if size and len(set(sizes)) > 1:
            upright = size == sizes[0]
        height, width = sizes[0 if upright else -1]
        scale = (max_side or np.inf) / max(height, width)
        small = (max(1, round(height * scale)), max(1, round(width * scale))) if scale < 1 else None
        return render(image, upright, small, self.pixel_range)

    def _read_with_mmcv(self, path: str | Path, content: bytes | None) -> np.ndarray:
        """Decode a file or its ``content`` with mmcv's backend, or raise an ``InputError``."""
        cause = f'{path} is missing, truncated or not an image that {self.backend} reads'
        remedy = f"Replace it, or give LoadImageFromFile imdecode_backend='{IMAGE_BACKEND}'."
        with as_input_error((*IMAGE_ERRORS, cv2.error), cause, remedy):
            content = Path(path).read_bytes() if content is None else content
            pixels = mmcv.imfrombytes(content, self.color_type, backend=self.backend)
        if pixels is None:
            raise InputError(f'{cause}. {remedy}')
        return pixels


def check_size(path: str | Path, sizes: Sequence[Sequence[int]], labelled: Size | None) -> None:
    """Raise an ``InputError`` if the ``labelled`` (height, width) is not among an image's sizes."""
    if labelled and labelled not in sizes:
        raise InputError(
            f'{path} is {sizes[0][1]}×{sizes[0][0]}, but its labels are for '
            f'{labelled[1]}×{labelled[0]}. Restore the labelled image, or correct the labels.'
        )


def _to_bgr(image: Image.Image) -> np.ndarray:
    conversion = cv2.COLOR_GRAY2BGR if image.mode == 'L' else cv2.COLOR_RGB2BGR
    return cv2.cvtColor(np.asarray(image), conversion)
