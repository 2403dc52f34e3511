"""How a photo becomes an exported file's input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import mmcv
import numpy as np

from ..checkpoints.metadata import normalization
from ..configuration.dummy_data import input_channels
from ..inference.pipeline import ImagePipeline
from ..tasks import DETECTION
from ..tasks.base import Task

MODES = ('stretch', 'pad', 'center', 'crop')
INTERPOLATIONS = ('nearest', 'bilinear', 'bicubic', 'area', 'lanczos', 'box', 'hamming')


@dataclass(frozen=True)
class Preprocessing:
    """Resizes an image to ``height`` and ``width``, in one of four modes.

    ``'stretch'`` ignores its proportions. ``'pad'`` fits it into the upper left corner, on
    ``pad_value``, within ``max_sides``. ``'center'`` puts it in the middle of that, and never
    enlarges it. ``'crop'`` takes its centre, ``crop_fraction`` of as much as would fit.
    """

    height: int
    width: int
    mode: str
    interpolation: str
    #: Whose interpolation that is: ``'cv2'`` or ``'pillow'``.
    library: str
    crop_fraction: float
    #: For each channel.
    pad_value: list[float]
    #: The limits of the resized image's shorter and longer side.
    max_sides: list[int]

    def is_valid(self) -> bool:
        return (
            self.mode in MODES
            and self.interpolation in INTERPOLATIONS
            and self.library in ('cv2', 'pillow')
            and len(self.max_sides) == 2
            and 0.1 < self.crop_fraction <= 1
        )

    def __call__(self, pixels: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
        """A BGR or grey image as (channels, height, width) RGB, and the size it was resized to."""
        height, width = pixels.shape[:2]
        ratios = self.height / height, self.width / width
        size = self.height, self.width
        if self.mode in ('pad', 'center'):
            ratio = min(*ratios, *np.divide(self.max_sides, sorted((height, width))))
            ratio = min(ratio, 1) if self.mode == 'center' else ratio
            size = max(1, int(height * ratio + 0.5)), max(1, int(width * ratio + 0.5))
        elif self.mode == 'crop':
            ratio = max(ratios) / self.crop_fraction + 1e-9
            size = int(height * ratio), int(width * ratio)
        how = dict(interpolation=self.interpolation, backend=self.library)
        resized = np.atleast_3d(mmcv.imresize(np.ascontiguousarray(pixels), size[::-1], **how))
        top, left = (
            round(max(0, size[0] - self.height) / 2),
            round(max(0, size[1] - self.width) / 2),
        )
        part = resized[top : top + self.height, left : left + self.width, ::-1].transpose(2, 0, 1)
        image = np.empty((len(part), self.height, self.width), np.float32)
        image[:] = np.reshape(self.pad_value, (-1, 1, 1))
        left, top = self.origin(size)
        image[:, top : top + part.shape[1], left : left + part.shape[2]] = part
        return image, size

    def origin(self, size: Sequence[int]) -> tuple[int, int]:
        """The left and top, in the input, of an image that was resized to this size."""
        if self.mode != 'center':
            return 0, 0
        return self.width // 2 - size[1] // 2, self.height // 2 - size[0] // 2


def describe_pipeline(
    pipeline: ImagePipeline, model: Any, task: Task, size: tuple[int, int]
) -> Preprocessing:
    """What a config's test pipeline does, for an input of this one size."""
    steps: dict[str, Any] = {
        str(step['type']): step for step in pipeline.dataset.get('pipeline', [])
    }

    def find(word: str) -> Mapping[str, Any]:
        return next((step for name, step in steps.items() if word in name), {})

    resize, crop, pad = map(find, ('Resize', 'CenterCrop', 'Pad'))
    mode, fraction = 'stretch', 1.0
    if task is DETECTION and crop:  # CenterNet's, which only pads when it tests
        mode, pad = 'center', dict(size=size, pad_val=crop.get('mean') or 0)
    elif task is DETECTION:
        mode = 'pad' if not resize or resize.get('keep_ratio') else 'stretch'
    elif crop:
        side = min(np.ravel(crop['crop_size']).tolist())
        lengths = np.ravel(resize.get('scale', side + crop.get('crop_padding', 32))).tolist()
        mode, fraction = 'crop', min(1.0, side / min(each for each in lengths if each > 0))
    how, sides = resize or crop, [max(size)] * 2
    if (
        mode == 'pad'
        and np.size(resize.get('scale', ())) == 2
        and size == pipeline.input_size(model)
    ):
        sides = sorted(resize['scale'])
    return Preprocessing(
        *size,
        mode,
        how.get('interpolation', 'bilinear' if resize or mode != 'crop' else 'bicubic'),
        how.get('backend') or 'cv2',
        fraction,
        _pad_value(pad, model),
        sides,
    )


def _pad_value(pad: Mapping, model: Any) -> list[float]:
    """A pipeline pads pixels. Without that step, the model pads what it has normalised."""
    ones, expected = np.ones(input_channels(model)), normalization(model)
    if 'pad_val' in pad or 'size' in pad or 'size_divisor' in pad or 'pad_to_square' in pad:
        value = pad.get('pad_val', 0)
        value = value.get('img', 0) if isinstance(value, Mapping) else value
        return (ones * value)[::-1].tolist()
    normalized = getattr(model.data_preprocessor, 'pad_value', 0)
    pixel = ones * normalized * (expected['std'] or 1) + (expected['mean'] or 0)
    return pixel[:: 1 if expected['rgb'] else -1].tolist()
