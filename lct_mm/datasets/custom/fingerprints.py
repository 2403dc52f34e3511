"""Opens each image and mask of a dataset once, and keeps the little that is needed of it."""

import hashlib
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...process import usable_cores
from ...progress import Progress
from ..decoding import frames, open_image, render
from ..formats.mask_values import raw_mask
from .cache import Cache

THUMBNAIL = 16
CHUNK = 1024
#: Each may hold a whole photo.
MAX_THREADS = 2
_LAYOUT = struct.Struct(f'<8sII?{THUMBNAIL**2}s')
_STAMP = struct.Struct('<qqq')


class Fingerprint(NamedTuple):
    #: Of the file's content.
    digest: str
    #: The height and width when upright, then as stored if that differs.
    frames: list[tuple[int, int]]
    #: Upright and grey.
    thumbnail: bytes


class MaskSummary(NamedTuple):
    size: tuple[int, int]
    #: How often each raw value occurs.
    pixels: dict[int, int]


def fingerprint_images(
    paths: Sequence[Path], cache: Cache, progress: Progress
) -> Iterator[Fingerprint | InputError]:
    for result in _cached(_fingerprint, b'image', paths, cache, progress, 'Reading images'):
        if isinstance(result, InputError):
            yield result
            continue
        digest, height, width, turned, thumbnail = _LAYOUT.unpack(result)
        yield Fingerprint(digest.hex(), [(height, width), (width, height)][: 1 + turned], thumbnail)


def summarize_masks(
    paths: Sequence[Path], by_colour: bool, threshold: int | None, cache: Cache, progress: Progress
) -> Iterator[MaskSummary | InputError]:
    compute = partial(_count_values, by_colour, threshold)
    kind = b'threshold %d' % threshold if threshold else b'colours' if by_colour else b'values'
    for result in _cached(compute, kind, paths, cache, progress, 'Reading masks'):
        if isinstance(result, InputError):
            yield result
            continue
        (height, width), *counts = np.frombuffer(result, np.int64).reshape(-1, 2).tolist()
        yield MaskSummary((height, width), {raw: count for raw, count in counts})


def _fingerprint(path: Path) -> bytes:
    content = path.read_bytes()
    with open_image(path, content) as image:
        sizes = frames(image)
        thumbnail = render(image, size=(THUMBNAIL, THUMBNAIL)).convert('L').tobytes()
    return _LAYOUT.pack(hashlib.sha256(content).digest(), *sizes[0], len(sizes) > 1, thumbnail)


def _count_values(by_colour: bool, threshold: int | None, path: Path) -> bytes:
    raw = raw_mask(path, by_colour, threshold)
    counts = np.transpose(np.unique(raw, return_counts=True))
    return np.vstack([raw.shape, counts]).astype(np.int64).tobytes()


def _cached(
    compute: Callable[[Path], bytes],
    kind: bytes,
    paths: Sequence[Path],
    cache: Cache,
    progress: Progress,
    title: str,
) -> list[bytes | InputError]:
    def result(path: Path) -> bytes | InputError:
        try:
            status, key = path.stat(), kind + os.fsencode(path)
            stamp = _STAMP.pack(status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if not (entry := cache.get(key) or b'').startswith(stamp):
                cache.put(key, entry := stamp + compute(path))
        except OSError as error:
            return InputError(f'{path} cannot be opened: {error.strerror}.')
        except InputError as error:
            return InputError(str(error))  # without the traceback, which holds the image
        return entry[_STAMP.size :]

    def results() -> Iterator[bytes | InputError]:
        threads = min(MAX_THREADS, usable_cores())
        with ThreadPoolExecutor(threads) as pool:
            for start in range(0, len(paths), CHUNK):
                chunk = paths[start : start + CHUNK]
                shares = np.array_split(np.arange(len(chunk)), 4 * threads)
                for done in pool.map(lambda at, c=chunk: [result(c[i]) for i in at], shares):
                    yield from done

    try:
        return list(progress(results(), title, len(paths)))
    finally:  # an interrupted run keeps what it has
        cache.save()
