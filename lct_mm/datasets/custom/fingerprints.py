"""Opens each image and mask of a dataset once, and caches a small summary of it."""

import hashlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from ...common.errors import InputError
from ...common.process import usable_cores
from ...common.progress import Progress, no_progress
from ..decoding import (
    frames,
    has_extra_band,
    high_bit_depth_pixels,
    is_high_bit_depth,
    open_image,
    render,
)
from ..formats.mask_values import MaskCode
from .cache import Cache, file_stamp

THUMBNAIL_SIDE = 16

#: Few threads are used, because each may hold a whole decoded photo in memory.
MAX_THREADS = 2

#: The number of files that a thread takes at a time.
CHUNK_SIZE = 64


class Fingerprint(NamedTuple):
    """The summary of an image file that the checks and the search for duplicates need."""

    #: A hash of the file's content.
    digest: str
    #: The upright (height, width), followed by the stored one if EXIF turns the image by 90°.
    frames: list[tuple[int, int]]
    #: The upright image in grey, as `THUMBNAIL_SIDE` rows of `THUMBNAIL_SIDE` bytes.
    thumbnail: bytes
    #: For an image of more than 8 bits, its lowest and highest value, ignoring isolated pixels.
    value_range: tuple[float, float] | None
    #: Whether the image has a fourth band that is not transparency.
    has_extra_band: bool


class FileReader:
    """Summarises the images and masks of one dataset, and caches the results on disk.

    For an unusable file, the methods return an ``InputError`` as its value, and do not raise.

    Args:
        root: The dataset's folder, which selects the cache.
        progress: Shows the progress of the reading.
        takes_all_bands: Whether the model accepts images with a fourth band, such as infrared.
    """

    def __init__(
        self, root: Path, progress: Progress = no_progress, takes_all_bands: bool = True
    ) -> None:
        self.cache = Cache(root, 'files')
        self.progress = progress
        self.takes_all_bands = takes_all_bands

    def images(self, paths: Iterable[Path]) -> dict[Path, Fingerprint | InputError]:
        """Return each image's fingerprint, or the error that makes the image unusable."""
        return self._read(_fingerprint, '', paths, 'Reading images')

    def masks(self, paths: Iterable[Path], code: MaskCode) -> dict[Path, Any]:
        """Return each mask's size and its pixel count for each raw value, or else its error."""
        key_prefix = f'{code.in_colour} {code.threshold} '
        return self._read(partial(_count_values, code), key_prefix, paths, 'Reading masks')

    def _read(self, compute: Callable, key_prefix: str, paths: Iterable[Path], title: str) -> dict:
        """Return ``compute(path)`` or its error for each path, using threads and the cache."""

        def read(path: Path) -> Any:
            key = f'{key_prefix}{path}'
            stamp = file_stamp(path)
            try:
                value = self.cache.get(key, stamp)
                if not value:
                    value = compute(path)
                    self.cache.put(key, value, stamp)
            except OSError as error:
                return InputError(f'{path} cannot be opened: {error.strerror}.')
            except InputError as error:
                # A new error has no traceback, which would keep the decoded image in memory.
                return InputError(str(error))
            return value

        paths = list(dict.fromkeys(paths))
        chunks = (paths[start : start + CHUNK_SIZE] for start in range(0, len(paths), CHUNK_SIZE))
        pool = ThreadPoolExecutor(min(MAX_THREADS, usable_cores()))
        try:
            values = chain.from_iterable(pool.map(lambda chunk: list(map(read, chunk)), chunks))
            return dict(zip(paths, self.progress(values, title, len(paths)), strict=True))
        finally:  # Even an interrupted run saves what it has read.
            pool.shutdown(cancel_futures=True)
            self.cache.save()


def value_range(image: Image.Image) -> tuple[float, float] | None:
    """Return the lowest and highest value of an image of more than 8 bits, or else None.

    A median filter first removes hot and dead pixels.
    """
    if not is_high_bit_depth(image):
        return None
    pixels = np.nan_to_num(
        np.atleast_3d(high_bit_depth_pixels(image))[..., :3].astype(np.float32), posinf=0, neginf=0
    )
    smooth = cv2.medianBlur(np.ascontiguousarray(pixels), 3)
    return float(smooth.min()), float(smooth.max())


def _fingerprint(path: Path) -> Fingerprint:
    """Decode an image file, and return its digest, sizes, grey thumbnail and pixel properties."""
    content = path.read_bytes()
    with open_image(path, content) as image:
        sizes = frames(image)
        values = value_range(image)
        extra_band = has_extra_band(image)
        small = render(image, size=(THUMBNAIL_SIDE, THUMBNAIL_SIDE), pixel_range=values)
    digest = hashlib.sha256(content).hexdigest()[:16]
    return Fingerprint(digest, sizes, small.convert('L').tobytes(), values, extra_band)


def _count_values(code: MaskCode, path: Path) -> tuple[tuple[int, ...], dict[int, int]]:
    """Return a mask's shape, and the number of pixels that have each raw value."""
    raw = code.read_raw(path)
    values, counts = np.unique(raw, return_counts=True)
    return raw.shape, dict(zip(values.tolist(), counts.tolist(), strict=True))
