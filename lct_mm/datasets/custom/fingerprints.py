"""Opens each image and mask of a dataset once, and keeps the little that is needed of it."""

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
from ..decoding import deep_pixels, frames, has_extra_band, is_deep, open_image, render
from ..formats.mask_values import MaskCode
from .cache import Cache, file_stamp

THUMBNAIL = 16

#: Each thread may hold a whole photo. It takes so many files at a time.
MAX_THREADS, CHUNK = 2, 64


class Fingerprint(NamedTuple):
    #: Of the file's content.
    digest: str
    #: The height and width when upright, then as stored if that differs.
    frames: list[tuple[int, int]]
    #: Upright and grey.
    thumbnail: bytes
    #: For an image of more than 8 bits, its lowest and highest value but for single pixels.
    value_range: tuple[float, float] | None
    has_extra_band: bool


class FileReader:
    """Reads the files of one dataset through its cache. An unusable file gives its error."""

    def __init__(
        self, root: Path, progress: Progress = no_progress, takes_all_bands: bool = True
    ) -> None:
        self.cache, self.progress = Cache(root, 'files'), progress
        self.takes_all_bands = takes_all_bands

    def images(self, paths: Iterable[Path]) -> dict[Path, Fingerprint | InputError]:
        return self._read(_fingerprint, '', paths, 'Reading images')

    def masks(self, paths: Iterable[Path], code: MaskCode) -> dict[Path, Any]:
        """Return each mask's size, and how often each raw value occurs in it."""
        kind = f'{code.in_colour} {code.threshold} '
        return self._read(partial(_count_values, code), kind, paths, 'Reading masks')

    def _read(self, compute: Callable, kind: str, paths: Iterable[Path], title: str) -> dict:
        def read(path: Path) -> Any:
            key, stamp = f'{kind}{path}', file_stamp(path)
            try:
                if not (value := self.cache.get(key, stamp)):
                    self.cache.put(key, value := compute(path), stamp)
            except OSError as error:
                return InputError(f'{path} cannot be opened: {error.strerror}.')
            except InputError as error:
                return InputError(str(error))  # without the traceback, which holds the image
            return value

        paths = list(dict.fromkeys(paths))
        chunks = (paths[start : start + CHUNK] for start in range(0, len(paths), CHUNK))
        pool = ThreadPoolExecutor(min(MAX_THREADS, usable_cores()))
        try:
            values = chain.from_iterable(pool.map(lambda chunk: list(map(read, chunk)), chunks))
            return dict(zip(paths, self.progress(values, title, len(paths)), strict=True))
        finally:  # an interrupted run keeps what it has
            pool.shutdown(cancel_futures=True)
            self.cache.save()


def value_range(image: Image.Image) -> tuple[float, float] | None:
    """Return the range of a deep image's values. A median filter removes hot and dead pixels."""
    if not is_deep(image):
        return None
    pixels = np.nan_to_num(
        np.atleast_3d(deep_pixels(image))[..., :3].astype(np.float32), posinf=0, neginf=0
    )
    smooth = cv2.medianBlur(np.ascontiguousarray(pixels), 3)
    return float(smooth.min()), float(smooth.max())


def _fingerprint(path: Path) -> Fingerprint:
    content = path.read_bytes()
    with open_image(path, content) as image:
        sizes, values, extra_band = frames(image), value_range(image), has_extra_band(image)
        small = render(image, size=(THUMBNAIL, THUMBNAIL), pixel_range=values)
    digest = hashlib.sha256(content).hexdigest()[:16]
    return Fingerprint(digest, sizes, small.convert('L').tobytes(), values, extra_band)


def _count_values(code: MaskCode, path: Path) -> tuple[tuple[int, ...], dict[int, int]]:
    raw = code.read_raw(path)
    values, counts = np.unique(raw, return_counts=True)
    return raw.shape, dict(zip(values.tolist(), counts.tolist(), strict=True))
