"""Runs a model on images and videos, in batches, while the next ones are decoded."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any, overload

import cv2
import numpy as np
from PIL import Image

from ..common.defaults import DEFAULT_SCORE_THR, MIN_TILE
from ..common.errors import InputError
from ..common.process import usable_cores
from ..datasets.decoding import IMAGE_ERRORS
from ..tasks import CLASSIFICATION, DETECTION
from . import tiles
from .backend import Backend
from .results import RESULT_TYPES, DetectionResult, Result
from .sources import (
    Frame,
    ImageSource,
    Unreadable,
    find_files,
    is_large,
    split_videos,
    to_frame,
)
from .threads import map_ahead, prefetch
from .video import is_video

READERS = min(4, max(1, usable_cores() // 2))

_RUNNING = Lock()


@dataclass(frozen=True)
class _Prepared:
    frame: Frame
    windows: list[tiles.Window]
    #: The back end's input for each window.
    inputs: list[Any]


class Predictor:
    """A trained model with its preprocessing and class names. :func:`lct_mm.load` makes one."""

    def __init__(
        self,
        backend: Backend,
        score_thr: float = DEFAULT_SCORE_THR,
        batch_size: int | None = None,
        tile: int | None = None,
    ) -> None:
        if not 0 <= score_thr <= 1:
            raise InputError(f'--score-thr must be between 0 and 1, not {score_thr}.')
        if batch_size is not None and batch_size < 1:
            raise InputError(f'--batch-size must be at least 1, not {batch_size}.')
        if tile is not None and tile < MIN_TILE:
            raise InputError(f'--tile must be at least {MIN_TILE} pixels, not {tile}.')
        if tile and backend.task is CLASSIFICATION:
            raise InputError('A classifier sees the whole image. Leave out --tile.')
        self.backend, self._score_thr, self._tile = backend, score_thr, tile
        self._batch_size = batch_size or backend.batch_size

    @property
    def classes(self) -> list[str]:
        return self.backend.classes

    @property
    def task(self) -> str:
        """``'classification'``, ``'detection'`` or ``'segmentation'``."""
        return self.backend.task.name

    def __repr__(self) -> str:
        return f'<Predictor for {self.task}, {len(self.classes)} classes>'

    @overload
    def __call__(self, images: ImageSource) -> Result: ...  # type: ignore[overload-overlap]

    @overload
    def __call__(self, images: Sequence[ImageSource]) -> list[Result]: ...

    def __call__(self, images: Any) -> Result | list[Result]:
        """The result for a path, a PIL image or an RGB array, or the results for a list of them."""
        several = isinstance(images, list | tuple)
        for each in images if several else [images]:
            if _is_path(each) and (is_video(Path(each)) or Path(each).expanduser().is_dir()):
                raise InputError(f'{each} is a video or a folder. Loop over `model.stream(path)`.')
        if several:
            return list(self.stream(images))
        return self._predict([self._prepare(images)])[0]

    def stream(self, sources: ImageSource | Iterable[ImageSource]) -> Iterator[Result]:
        """A result for each image and frame of a video, a folder or any iterable, as they come.

        Memory does not grow with their number. An unreadable one raises, after those before it.
        """
        given: Any = sources
        if isinstance(given, ImageSource) or not isinstance(given, Iterable):
            given = [given]
        if isinstance(given, Sequence) and not given:
            raise InputError('The list of images is empty. Give at least one.')
        return self._raising(self.outcomes(_open_folders(given)))

    def outcomes(
        self, sources: Iterable[ImageSource]
    ) -> Generator[Result | Unreadable, None, None]:
        """As :meth:`stream`, for images and videos alone, and going on past unreadable ones."""
        decoded = split_videos(
            sources if isinstance(sources, Sequence) else map(_own_copy, sources)
        )
        if isinstance(sources, Sequence) and any(
            _is_path(s) and is_video(Path(s)) for s in sources
        ):
            decoded = prefetch(decoded, 2)
        prepared = map_ahead(
            self._try_to_prepare, decoded, self._batch_size + READERS, READERS, is_large
        )
        with closing(decoded), closing(prepared):
            while batch := self._next_batch(prepared):
                results = iter(self._predict([x for x in batch if isinstance(x, _Prepared)]))
                yield from (x if isinstance(x, Unreadable) else next(results) for x in batch)

    def _next_batch(self, prepared: Iterator[_Prepared | Unreadable]) -> list:
        batch = []
        for each in islice(prepared, self._batch_size):
            batch.append(each)
            if isinstance(each, _Prepared) and is_large(each.frame):
                break
        return batch

    @staticmethod
    def _raising(outcomes: Generator[Result | Unreadable, None, None]) -> Iterator[Result]:
        with closing(outcomes):
            for outcome in outcomes:
                if isinstance(outcome, Unreadable):
                    raise outcome.error
                yield outcome

    def _try_to_prepare(self, source: ImageSource | Frame | Unreadable) -> _Prepared | Unreadable:
        try:
            return source if isinstance(source, Unreadable) else self._prepare(source)
        except InputError as error:
            return Unreadable(Path(source) if isinstance(source, str | Path) else None, error)

    def _prepare(self, source: ImageSource | Frame) -> _Prepared:
        frame = to_frame(source, self.backend.reader, self.backend.channels)
        pixels = frame.pixels if frame.bands is None else frame.bands
        height, width = pixels.shape[:2]
        windows = tiles.tile_windows(height, width, self._tile or max(height, width))
        if len(windows) > 1 and self.backend.task is DETECTION:
            windows.append((0, 0, width, height))  # for the objects that no tile holds whole
        inputs = [self.backend.prepare(pixels[y0:y1, x0:x1]) for x0, y0, x1, y1 in windows]
        return _Prepared(frame, windows, inputs)

    def _predict(self, images: Sequence[_Prepared]) -> list[Result]:
        inputs, size = [each for image in images for each in image.inputs], self._batch_size
        batches = (inputs[start : start + size] for start in range(0, len(inputs), size))
        found = (arrays for batch in batches for arrays in self._run(batch))
        return [self._result(image, list(islice(found, len(image.inputs)))) for image in images]

    def _run(self, batch: Sequence[Any]) -> list[dict[str, Any]]:
        # The libraries' models fill caches as they run, and PyTorch's precision is global.
        with _RUNNING:
            return self.backend.run(batch)

    def _result(self, image: _Prepared, parts: list[dict[str, Any]]) -> Result:
        frame, backend = image.frame, self.backend
        join = tiles.join_boxes if backend.task is DETECTION else tiles.join_masks
        if backend.task is DETECTION:
            parts = list(map(self._detections, parts, image.windows))
        return RESULT_TYPES[backend.task](
            image=cv2.cvtColor(frame.pixels, cv2.COLOR_BGR2RGB),
            classes=backend.classes,
            palette=backend.palette,
            path=frame.path,
            frame=frame.number,
            time=frame.time,
            **(join(image.windows, parts) if len(parts) > 1 else parts[0]),
        )

    def _detections(self, found: dict[str, Any], window: tiles.Window) -> dict[str, Any]:
        """Those above the threshold, cut to the image. A model sees its padding too."""
        size = window[2] - window[0], window[3] - window[1]
        inside = ((found['boxes'][:, :2] <= size) & (found['boxes'][:, 2:] >= 0)).all(axis=1)
        found = DetectionResult.above(dict(found, scores=found['scores'] * inside), self._score_thr)
        found['boxes'].clip(0, size * 2, out=found['boxes'])
        return found


def _own_copy(source: Any) -> Any:
    """Copy an image that is read ahead, since its source may reuse it for the next frame."""
    if isinstance(source, np.ndarray | Image.Image):
        with suppress(*IMAGE_ERRORS):  # it is reported when its turn comes
            return source.copy()
    return source


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _open_folders(sources: Iterable[Any]) -> Iterable[ImageSource]:
    """A list stays a list. Any other iterable is read only as far as it is needed."""
    found = (
        each
        for source in sources
        for each in (_files(Path(source).expanduser()) if _is_path(source) else [source])
    )
    return list(found) if isinstance(sources, Sequence) else found


def _files(path: Path) -> list[Path]:
    return find_files([path]) if path.is_dir() else [path]
