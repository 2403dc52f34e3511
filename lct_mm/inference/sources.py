"""What a model can be given: files, folders, videos, PIL images and arrays."""

import math
import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ..datasets.decoding import IMAGE_ERRORS, open_image, render
from ..datasets.images import images_under, read_image
from ..errors import InputError, as_input_error
from .video import VIDEO_SUFFIXES, count_frames, is_video, read_frames

#: A file, a PIL image, or RGB pixels as (height, width, 3) bytes.
LARGE_PIXELS = 10_000_000

ImageSource = str | os.PathLike | Image.Image | np.ndarray


@dataclass(frozen=True)
class Frame:
    """A decoded image, as BGR."""

    pixels: np.ndarray
    path: Path | None = None
    #: In a video.
    number: int | None = None
    time: float | None = None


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


def to_frame(source: ImageSource | Frame) -> Frame:
    if isinstance(source, Frame):
        return source
    if isinstance(source, str | os.PathLike):
        return Frame(read_image(path := Path(source).expanduser()), path)
    if isinstance(source, Image.Image):
        with as_input_error(IMAGE_ERRORS, 'The PIL image cannot be decoded', 'Replace its file.'):
            source = np.asarray(render(source, 'The PIL image'))
    if not isinstance(source, np.ndarray):
        raise InputError(
            f'A {type(source).__name__} is not an image. Give a path, a PIL image or a NumPy array.'
        )
    if source.dtype != np.uint8:
        raise InputError(
            f'The array is {source.dtype}. Give pixels from 0 to 255 as uint8, such as '
            "`(255 * array).astype('uint8')` for values from 0 to 1."
        )
    if not source.size or source.ndim < 2 or source.shape[2:] not in ((), (1,), (3,)):
        raise InputError(
            f'The array has shape {source.shape}. Give (height, width, 3) RGB pixels or (height, '
            'width) grey ones, and several images as a list.'
        )
    is_colour = source.shape[2:] == (3,)
    return Frame(cv2.cvtColor(source, cv2.COLOR_RGB2BGR if is_colour else cv2.COLOR_GRAY2BGR))


def model_pixels(frame: Frame, color_type: str) -> np.ndarray:
    """A frame with the channels that a pipeline of this ``color_type`` would load."""
    if color_type == 'color':
        return frame.pixels
    if frame.path and frame.number is None:
        return read_image(frame.path, frame.pixels.shape[:2], color_type)
    is_grey = color_type.startswith('grayscale')
    return cv2.cvtColor(frame.pixels, cv2.COLOR_BGR2GRAY) if is_grey else frame.pixels
