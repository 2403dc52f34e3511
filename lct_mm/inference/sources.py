"""Finds and decodes a model's inputs: files, folders, videos, PIL images and arrays."""

import math
import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ..common.errors import InputError, as_input_error
from ..datasets.decoding import IMAGE_ERRORS, open_image, render, to_8_bits
from ..datasets.image_reader import ImageReader
from ..datasets.images import images_under
from .video import VIDEO_SUFFIXES, count_frames, is_video, read_frames

#: Nothing is read ahead of an image with more pixels than this.
LARGE_PIXELS = 10_000_000

#: A file, a PIL image, or RGB pixels as (height, width, 3) bytes.
ImageSource = str | os.PathLike | Image.Image | np.ndarray


@dataclass(frozen=True)
class Frame:
    """A decoded image or video frame."""

    #: (height, width, 3) BGR bytes, which are drawn on.
    pixels: np.ndarray
    path: Path | None = None
    #: In a video, the frame's number from 0.
    number: int | None = None
    #: In a video, the frame's time in seconds.
    time: float | None = None
    #: The model's input if that differs from ``pixels``, as for grey or multispectral images.
    bands: np.ndarray | None = None


@dataclass(frozen=True)
class Unreadable:
    """Takes the place of a result for an image or video that could not be read."""

    path: Path | None
    error: InputError


def find_files(inputs: Sequence[Path]) -> list[Path]:
    """Return the given files, and the images and videos under the given folders.

    Each is there once, as an absolute path. A missing input raises an ``InputError``.
    """
    found: list[Path] = []
    for path in inputs:
        if path.is_dir():
            found += images_under(path, VIDEO_SUFFIXES)
        elif path.exists():
            found.append(path)
        else:
            raise InputError(f'There is no file or folder {path}. Check the path.')
    # Resolving only the parent removes any `..`, and lets a symbolic link keep its own name.
    return list(dict.fromkeys(file.parent.resolve() / file.name for file in found))


def count_images(files: Iterable[Path]) -> int:
    """Return about how many results the files give: one for each image and video frame."""
    return sum(count_frames(path) if is_video(path) else 1 for path in files)


def split_videos(
    sources: Iterable[ImageSource],
) -> Generator[ImageSource | Frame | Unreadable, None, None]:
    """Yield the sources, with each video replaced by its decoded frames.

    A damaged video yields its readable frames, and then an ``Unreadable``.
    """
    for source in sources:
        if not (isinstance(source, str | os.PathLike) and is_video(Path(source))):
            yield source
            continue
        path = Path(source)
        try:
            for number, (pixels, time) in enumerate(read_frames(path)):
                yield Frame(pixels, path, number, time)
        except InputError as error:
            yield Unreadable(path, error)


def is_large(source: object) -> bool:
    """Return True if an image is so large that only one at a time should be in memory.

    ``source`` is a path, an array, a ``Frame`` or a ``Result``. Anything else gives False.
    """
    if isinstance(source, str | os.PathLike):
        # An unreadable file is reported later, when it is decoded.
        with suppress(InputError), open_image(Path(source)) as image:
            return image.width * image.height > LARGE_PIXELS
    pixels = getattr(source, 'pixels', getattr(source, 'image', source))
    return isinstance(pixels, np.ndarray) and math.prod(pixels.shape[:2]) > LARGE_PIXELS


def to_frame(source: ImageSource | Frame, reader: ImageReader, channels: int) -> Frame:
    """Decode an image as a model's ``reader`` does, and check that it has ``channels`` bands.

    A colour image is converted to grey for a model with one channel.
    """
    if isinstance(source, str | os.PathLike):
        frame = _read_file(Path(source).expanduser(), reader)
    elif isinstance(source, Frame):
        frame = source
    else:
        frame = _from_array(_to_array(source, reader), reader, channels)
    if frame.bands is None and channels == 1:
        frame = replace(frame, bands=cv2.cvtColor(frame.pixels, cv2.COLOR_BGR2GRAY))
    band_count = np.atleast_3d(frame.pixels if frame.bands is None else frame.bands).shape[2]
    if band_count != channels:
        raise InputError(
            f'{frame.path or "The image"} has {band_count} bands, and the model takes '
            f'{channels}. Give images like those that it was trained on.'
        )
    return frame


def _read_file(path: Path, reader: ImageReader) -> Frame:
    """Decode an image file. Unless the model takes colour, add a BGR view for drawing."""
    bands = reader.read(path)
    if reader.color_type.startswith('color'):
        return Frame(bands, path)
    return Frame(reader.view(path, bands.shape[:2]), path, bands=bands)


def _to_array(source: object, reader: ImageReader) -> np.ndarray:
    """Return a PIL image's pixels as ``reader`` renders them, or an array as it is."""
    if isinstance(source, Image.Image):
        with as_input_error(IMAGE_ERRORS, 'The PIL image cannot be decoded', 'Replace its file.'):
            if reader.color_type == 'unchanged':
                return np.asarray(source)
            return np.asarray(render(source, pixel_range=reader.pixel_range))
    if not isinstance(source, np.ndarray):
        raise InputError(
            f'A {type(source).__name__} is not an image. Give a path, a PIL image or a NumPy array.'
        )
    return source


def _from_array(array: np.ndarray, reader: ImageReader, channels: int) -> Frame:
    """Check the shape and type of an RGB, grey or multi-band array, and return it as a frame."""
    if not array.size or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (channels,)):
        raise InputError(
            f'The array has shape {array.shape}. Give (height, width, 3) RGB pixels or (height, '
            'width) grey ones, and several images as a list.'
        )
    bands = None
    if reader.color_type == 'unchanged':
        # The model expects OpenCV's order, in which the first three bands are reversed.
        order = [2, 1, 0, *range(3, array.shape[-1])]
        bands = array[..., order] if np.atleast_3d(array).shape[2] >= 3 else array
    elif array.dtype != np.uint8 and not reader.pixel_range:
        raise InputError(
            f'The array is {array.dtype}. Give pixels from 0 to 255 as uint8, such as '
            "`(255 * array).astype('uint8')` for values from 0 to 1."
        )
    visible = np.atleast_3d(array)[..., :3]
    if array.dtype != np.uint8:
        visible = to_8_bits(visible, reader.pixel_range)
    if visible.shape[2] == 3:
        return Frame(cv2.cvtColor(visible, cv2.COLOR_RGB2BGR), bands=bands)
    return Frame(cv2.cvtColor(visible[..., 0], cv2.COLOR_GRAY2BGR), bands=bands)
