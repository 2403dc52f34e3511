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
from . import tiles
from .backend import Backend
from .handlers import PREDICTION_HANDLERS
from .results import RESULT_TYPES, Result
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

#: The number of threads that decode and preprocess images.
READER_THREADS = min(4, max(1, usable_cores() // 2))

#: Only one model runs at a time, because OpenMMLab models fill caches as they run, and PyTorch's
#: precision settings are global.
_RUN_LOCK = Lock()


@dataclass(frozen=True)
class _PreparedImage:
    """A decoded image, cut into windows and preprocessed for the back end."""

    frame: Frame
    windows: list[tiles.Window]
    #: The back end's input for each window.
    inputs: list[Any]


class Predictor:
    """A trained model with its preprocessing and class names. :func:`lct_mm.load` makes one.

    Call it on an image or a list of images, or use :meth:`stream` for videos and folders. Several
    threads may call it, and they take turns.

    Args:
        backend: What runs the model: PyTorch, or ONNX Runtime for an exported file.
        score_thr: Keep the detections that score above this. Other tasks ignore it.
        batch_size: How many images or tiles run at once. By default, the back end chooses.
        tile: Cut larger images into overlapping squares of this side. Not for classifiers.

    Example:
        >>> model = lct_mm.load('ssdlite_lct_tiny')
        >>> result = model('photo.jpg')
        >>> names = [model.classes[label] for label in result.labels]
    """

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
        self._handler = PREDICTION_HANDLERS[backend.task]
        if tile and not self._handler.supports_tiles:
            raise InputError('A classifier sees the whole image. Leave out --tile.')
        self.backend = backend
        self._score_thr = score_thr
        self._tile = tile
        self._batch_size = batch_size or backend.batch_size

    @property
    def classes(self) -> list[str]:
        """The class names, in label order."""
        return self.backend.classes

    @property
    def task(self) -> str:
        """The model's task: ``'classification'``, ``'detection'`` or ``'segmentation'``."""
        return self.backend.task.name

    def __repr__(self) -> str:
        return f'<Predictor for {self.task}, {len(self.classes)} classes>'

    @overload
    def __call__(self, images: ImageSource) -> Result: ...  # type: ignore[overload-overlap]

    @overload
    def __call__(self, images: Sequence[ImageSource]) -> list[Result]: ...

    def __call__(self, images: Any) -> Result | list[Result]:
        """Predict one image, or a list of images in batches.

        Args:
            images: A path, a PIL image, or a uint8 array of (height, width, 3) RGB or
                (height, width) grey pixels. Or a list or tuple of these.

        Returns:
            A :class:`Result` for one image, and a list of results for a list or tuple.

        Raises:
            InputError: If an image cannot be read, or a path is a video or a folder.
        """
        is_list = isinstance(images, list | tuple)
        for image in images if is_list else [images]:
            if _is_path(image) and (is_video(Path(image)) or Path(image).expanduser().is_dir()):
                raise InputError(f'{image} is a video or a folder. Loop over `model.stream(path)`.')
        if is_list:
            return list(self.stream(images))
        return self._predict([self._prepare(images)])[0]

    def stream(self, sources: ImageSource | Iterable[ImageSource]) -> Iterator[Result]:
        """Predict images and video frames as they are read, in constant memory.

        Args:
            sources: An image, a video or a folder, or any iterable of them.

        Returns:
            An iterator with a :class:`Result` for each image and frame, in order. It raises an
            ``InputError`` at an unreadable one, after yielding the results before it.

        Example:
            >>> for result in model.stream('clip.mp4'):
            ...     print(result.time, result.labels)
        """
        given: Any = sources
        if isinstance(given, ImageSource) or not isinstance(given, Iterable):
            given = [given]
        if isinstance(given, Sequence) and not given:
            raise InputError('The list of images is empty. Give at least one.')
        return self._raise_on_unreadable(self.outcomes(_expand_folders(given)))

    def outcomes(
        self, sources: Iterable[ImageSource]
    ) -> Generator[Result | Unreadable, None, None]:
        """Predict as :meth:`stream` does, but continue after an unreadable image or video.

        Args:
            sources: Images and videos. Folders are not searched.

        Yields:
            A :class:`Result` for each image and frame, or an ``Unreadable`` with the error.
        """
        if isinstance(sources, Sequence):
            decoded = split_videos(sources)
            if any(_is_path(source) and is_video(Path(source)) for source in sources):
                decoded = prefetch(decoded, 2)
        else:
            decoded = split_videos(map(_copy_if_image, sources))
        ahead = self._batch_size + READER_THREADS
        prepared = map_ahead(self._try_to_prepare, decoded, ahead, READER_THREADS, is_large)
        with closing(decoded), closing(prepared):
            while batch := self._next_batch(prepared):
                readable = [image for image in batch if isinstance(image, _PreparedImage)]
                results = iter(self._predict(readable))
                for image in batch:
                    yield image if isinstance(image, Unreadable) else next(results)

    def _next_batch(self, prepared: Iterator[_PreparedImage | Unreadable]) -> list:
        """Take up to a batch of images. A very large image ends the batch, to bound memory."""
        batch = []
        for image in islice(prepared, self._batch_size):
            batch.append(image)
            if isinstance(image, _PreparedImage) and is_large(image.frame):
                break
        return batch

    @staticmethod
    def _raise_on_unreadable(
        outcomes: Generator[Result | Unreadable, None, None],
    ) -> Iterator[Result]:
        """Yield the results, and raise the error of the first unreadable source."""
        with closing(outcomes):
            for outcome in outcomes:
                if isinstance(outcome, Unreadable):
                    raise outcome.error
                yield outcome

    def _try_to_prepare(
        self, source: ImageSource | Frame | Unreadable
    ) -> _PreparedImage | Unreadable:
        """Return the prepared image, or an ``Unreadable`` in place of raising an ``InputError``."""
        try:
            return source if isinstance(source, Unreadable) else self._prepare(source)
        except InputError as error:
            return Unreadable(Path(source) if isinstance(source, str | Path) else None, error)

    def _prepare(self, source: ImageSource | Frame) -> _PreparedImage:
        """Decode an image, cut it into windows, and preprocess each window for the back end."""
        frame = to_frame(source, self.backend.reader, self.backend.channels)
        pixels = frame.pixels if frame.bands is None else frame.bands
        height, width = pixels.shape[:2]
        windows = self._handler.windows(height, width, self._tile or max(height, width))
        inputs = [self.backend.prepare(pixels[y0:y1, x0:x1]) for x0, y0, x1, y1 in windows]
        return _PreparedImage(frame, windows, inputs)

    def _predict(self, images: Sequence[_PreparedImage]) -> list[Result]:
        """Run all windows of these images in batches, and return one result for each image."""
        inputs = [window_input for image in images for window_input in image.inputs]
        predictions = self._run_backend(inputs)
        return [
            self._build_result(image, list(islice(predictions, len(image.inputs))))
            for image in images
        ]

    def _run_backend(self, inputs: Sequence[Any]) -> Iterator[dict[str, Any]]:
        """Yield the prediction for each input, running each batch only when it is needed."""
        for start in range(0, len(inputs), self._batch_size):
            with _RUN_LOCK:
                predictions = self.backend.run(inputs[start : start + self._batch_size])
            yield from predictions

    def _build_result(self, image: _PreparedImage, parts: list[dict[str, Any]]) -> Result:
        """Merge the predictions for an image's windows into the task's ``Result``."""
        arrays = self._handler.merge_windows(image.windows, parts, self._score_thr)
        frame = image.frame
        return RESULT_TYPES[self.backend.task](
            image=cv2.cvtColor(frame.pixels, cv2.COLOR_BGR2RGB),
            classes=self.backend.classes,
            palette=self.backend.palette,
            path=frame.path,
            frame=frame.number,
            time=frame.time,
            **arrays,
        )


def _copy_if_image(source: Any) -> Any:
    """Return a copy of an array or a PIL image, and any other source as it is.

    Images are read ahead, and an iterator may reuse one buffer for all of its frames.
    """
    if isinstance(source, np.ndarray | Image.Image):
        # A broken image is reported later, when it is decoded.
        with suppress(*IMAGE_ERRORS):
            return source.copy()
    return source


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _expand_folders(sources: Iterable[Any]) -> Iterable[ImageSource]:
    """Return the sources, with each folder replaced by the images and videos under it.

    A sequence is expanded at once, into a list. Any other iterable is expanded lazily.
    """
    expanded = (image for source in sources for image in _expand_source(source))
    return list(expanded) if isinstance(sources, Sequence) else expanded


def _expand_source(source: Any) -> list[Any]:
    """Return the images and videos under a folder, or a list that holds any other source."""
    if not _is_path(source):
        return [source]
    path = Path(source).expanduser()
    return find_files([path]) if path.is_dir() else [path]
