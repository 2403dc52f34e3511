"""What a model can be given: files, folders, videos, PIL images and arrays."""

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

LARGE_PIXELS = 10_000_000

#: A file, a PIL image, or RGB pixels as (height, width, 3) bytes.
ImageSource = str | os.PathLike | Image.Image | np.ndarray


@dataclass(frozen=True)
class Frame:
    """A decoded image, as BGR."""

    pixels: np.ndarray
    path: Path | None = None
    #: In a video.
    number: int | None = None
    time: float | None = None
    #: What the model gets, where that is not these pixels.
    bands: np.ndarray | None = None


@dataclass(frozen=True)
class Unreadable:
    path: Path | None
    error: InputError


def find_files(inputs: Sequence[Path]) -> list[Path]:
    """The files named, and the images and videos under the folders named."""
    found: list[Path] = []
    for path in inputs:
        if path.is_dir():
            found += images_under(path, VIDEO_SUFFIXES)
        elif path.exists():
            found.append(path)
        else:
            raise InputError(f'There is no file or folder {path}. Check the path.')
    # Without `..`, but under a link's own name.
    return list(dict.fromkeys(file.parent.resolve() / file.name for file in found))


def count_images(files: Iterable[Path]) -> int:
    return sum(count_frames(path) if is_video(path) else 1 for path in files)


def split_videos(
    sources: Iterable[ImageSource],
) -> Generator[ImageSource | Frame | Unreadable, None, None]:
    """The sources, with each video's frames in its place."""
    for source in sources:
        if not (isinstance(source, str | os.PathLike) and is_video(path := Path(source))):
            yield source
            continue
        try:
            for number, (pixels, time) in enumerate(read_frames(path)):
                yield Frame(pixels, path, number, time)
        except InputError as error:
            yield Unreadable(path, error)


def is_large(source: object) -> bool:
    """Whether an image has so many pixels that only one at a time should be in memory."""
    if isinstance(source, str | os.PathLike):
        with suppress(InputError), open_image(Path(source)) as image:  # reported when read
            return image.width * image.height > LARGE_PIXELS
    pixels = getattr(source, 'pixels', getattr(source, 'image', source))
    return isinstance(pixels, np.ndarray) and math.prod(pixels.shape[:2]) > LARGE_PIXELS


def to_frame(source: ImageSource | Frame, reader: ImageReader, channels: int) -> Frame:
    """Decode any source for a model that has this reader, and takes this many bands."""
    if isinstance(source, str | os.PathLike):
        frame = _read_file(Path(source).expanduser(), reader)
    elif isinstance(source, Frame):
        frame = source
    else:
        frame = _from_array(_to_array(source, reader), reader, channels)
    if frame.bands is None and channels == 1:
        frame = replace(frame, bands=cv2.cvtColor(frame.pixels, cv2.COLOR_BGR2GRAY))
    found = np.atleast_3d(frame.pixels if frame.bands is None else frame.bands).shape[2]
    if found != channels:
        raise InputError(
            f'{frame.path or "The image"} has {found} bands, and the model takes {channels}. '
            'Give images like those that it was trained on.'
        )
    return frame


def _read_file(path: Path, reader: ImageReader) -> Frame:
    bands = reader.read(path)
    if reader.color_type.startswith('color'):
        return Frame(bands, path)
    return Frame(reader.view(path, bands.shape[:2]), path, bands=bands)


def _to_array(source: object, reader: ImageReader) -> np.ndarray:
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
    if not array.size or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (channels,)):
        raise InputError(
            f'The array has shape {array.shape}. Give (height, width, 3) RGB pixels or (height, '
            'width) grey ones, and several images as a list.'
        )
    bands = None
    if reader.color_type == 'unchanged':  # OpenCV's order has the first three bands reversed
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
