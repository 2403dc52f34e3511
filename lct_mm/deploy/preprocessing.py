"""How a photo becomes an exported file's input."""

from collections.abc import Sequence
from dataclasses import dataclass

import mmcv
import numpy as np

MODES = ('stretch', 'pad', 'center', 'crop')
INTERPOLATIONS = ('nearest', 'bilinear', 'bicubic', 'area', 'lanczos', 'box', 'hamming')


@dataclass(frozen=True)
class Preprocessing:
    """Fits an image to an input of ``height`` and ``width``, in one of four modes.

    - ``'stretch'`` resizes the image to the input, and ignores its aspect ratio.
    - ``'pad'`` keeps the aspect ratio, fits the image within the input and ``max_sides``, and puts
      it in the top left corner. The rest is filled with ``pad_value``.
    - ``'center'`` is like ``'pad'``, but centres the image and never enlarges it.
    - ``'crop'`` resizes the image until it covers the input's size divided by ``crop_fraction``,
      and takes its centre.
    """

    height: int
    width: int
    mode: str
    interpolation: str
    #: The library that does the interpolation: ``'cv2'`` or ``'pillow'``.
    library: str
    crop_fraction: float
    #: The value of the padding in each channel, in RGB order.
    pad_value: list[float]
    #: The limits of the resized image's shorter and longer side.
    max_sides: list[int]

    def is_valid(self) -> bool:
        """Return True if the settings, which may come from any file, are supported."""
        return (
            self.mode in MODES
            and self.interpolation in INTERPOLATIONS
            and self.library in ('cv2', 'pillow')
            and len(self.max_sides) == 2
            and 0.1 < self.crop_fraction <= 1
        )

    def __call__(self, pixels: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
        """Fit a BGR or grey image to the input.

        Returns:
            The input as (channels, height, width) RGB floats, and the height and width to which
            the image was resized before it was padded or cropped.
        """
        size = self._resized_size(pixels.shape[0], pixels.shape[1])
        resized = mmcv.imresize(
            np.ascontiguousarray(pixels),
            size[::-1],
            interpolation=self.interpolation,
            backend=self.library,
        )
        top = round(max(0, size[0] - self.height) / 2)
        left = round(max(0, size[1] - self.width) / 2)
        cropped = np.atleast_3d(resized)[top : top + self.height, left : left + self.width]
        rgb = cropped[..., ::-1].transpose(2, 0, 1)
        image = np.empty((len(rgb), self.height, self.width), np.float32)
        image[:] = np.reshape(self.pad_value, (-1, 1, 1))
        left, top = self.origin(size)
        image[:, top : top + rgb.shape[1], left : left + rgb.shape[2]] = rgb
        return image, size

    def _resized_size(self, height: int, width: int) -> tuple[int, int]:
        """Return the height and width to which this mode resizes an image of the given size."""
        ratios = self.height / height, self.width / width
        if self.mode in ('pad', 'center'):
            ratio = min(*ratios, *np.divide(self.max_sides, sorted((height, width))))
            if self.mode == 'center':
                ratio = min(ratio, 1)
            return max(1, int(height * ratio + 0.5)), max(1, int(width * ratio + 0.5))
        if self.mode == 'crop':
            ratio = max(ratios) / self.crop_fraction + 1e-9
            return int(height * ratio), int(width * ratio)
        return self.height, self.width

    def origin(self, size: Sequence[int]) -> tuple[int, int]:
        """Return the (left, top) position in the input of an image resized to (height, width)."""
        if self.mode != 'center':
            return 0, 0
        return self.width // 2 - size[1] // 2, self.height // 2 - size[0] // 2
