"""The files that ``predict`` writes: JSON, pictures, masks and videos."""

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..common.errors import InputError
from ..common.files import atomic_write, shorten_file_name
from .drawing import Colour
from .results import Result, SegmentationResult
from .sources import Unreadable
from .video import VideoWriter

RESULTS_FILE = 'predictions.json'
PICTURES_FOLDER = 'pictures'
MASKS_FOLDER = 'masks'
FORMAT_VERSION = 1
#: A picture keeps its image's format if that is one of these, and is otherwise a JPEG.
PICTURE_SUFFIXES = ('.jpg', '.jpeg', '.png', '.bmp', '.tif', '.tiff', '.webp')


def common_folder(images: Sequence[Path]) -> Path:
    """Return the deepest folder that contains all of these images.

    Outputs are named by their image's path from there, so that equal file names do not collide.
    """
    return Path(os.path.commonpath([image.parent for image in images]))


def picture_suffix(file: Path) -> str:
    """Return an image's suffix if its picture can keep that format, else the suffix + ``.jpg``."""
    return file.suffix if file.suffix.lower() in PICTURE_SUFFIXES else f'{file.suffix}.jpg'


def save_picture(picture: Image.Image, path: Path) -> Path:
    """Save a picture atomically, in the format that the suffix names, and return its path."""
    with atomic_write(path) as partial:
        picture.save(partial, Image.registered_extensions()[path.suffix.lower()], quality=90)
    return path


def save_mask(labels: np.ndarray, palette: Sequence[Colour], path: Path) -> None:
    """Save labels as a palette PNG, or as a 16-bit one if there are too many classes for that."""
    fits_8_bits = len(palette) <= 256
    mask = Image.fromarray(labels.astype(np.uint8 if fits_8_bits else np.uint16))
    if fits_8_bits:
        mask.putpalette([value for colour in palette for value in colour])
    with atomic_write(path) as partial:
        mask.save(partial, 'PNG')


class JsonStream:
    """Writes a JSON object whose last value is a growing list.

    The file is valid JSON after each entry, so an interrupted run keeps its results.

    Args:
        path: The file to write.
        header: The object's other keys and values.
        key: The key of the list.
    """

    END = b'\n]}\n'

    def __init__(self, path: Path, header: dict[str, Any], key: str) -> None:
        start = json.dumps({**header, key: []}).removesuffix(']}').encode()
        with atomic_write(path) as partial:
            partial.write_bytes(start + self.END)
        self.path = path
        #: The number of bytes before ``END``.
        self.length = len(start)
        self.count = 0

    def append(self, entry: dict[str, Any]) -> None:
        """Add an entry to the list. If that fails, restore the file and raise an ``InputError``."""
        separator = ',' if self.count else ''
        text = f'{separator}\n{json.dumps(entry)}'.encode()
        try:
            self._replace_end(text)
        except OSError as error:
            # Restoring the closing brackets needs no new disk space.
            self._replace_end(b'')
            raise InputError(
                f'{self.path} cannot be written: {error.strerror}. It holds the first '
                f'{self.count:,} results. Make room, then run again.'
            ) from error
        self.length += len(text)
        self.count += 1

    def _replace_end(self, text: bytes) -> None:
        """Write ``text`` and the closing brackets after the last complete entry."""
        with self.path.open('r+b') as file:
            file.seek(self.length)
            file.write(text + self.END)
            file.truncate()


class PredictionWriter(ExitStack):
    """Writes ``predictions.json``, pictures and masks. Leaving its context closes any open video.

    Args:
        out_dir: The folder to write into.
        root: The input folder. Each output is named by its input's path relative to this.
        classes: The class names, in label order.
        pictures: Whether to draw each result.
    """

    def __init__(self, out_dir: Path, root: Path, classes: Sequence[str], pictures: bool) -> None:
        super().__init__()
        self.out_dir, self.pictures = out_dir, pictures
        self.picture_names, self.mask_names = OutputNames(root), OutputNames(root)
        header = dict(format_version=FORMAT_VERSION, classes=list(classes))
        self.records = JsonStream(out_dir / RESULTS_FILE, header, 'images')
        self.open_video = self.enter_context(ExitStack())

    def write(self, outcome: Result | Unreadable) -> None:
        """Save one result with its picture and mask, or record why a file was unreadable."""
        if isinstance(outcome, Unreadable):
            self.records.append(dict(path=str(outcome.path), error=str(outcome.error)))
            return
        record = outcome.to_dict()
        file = Path(outcome.path or '')
        if self.pictures:
            picture_path = self._write_picture(outcome, file)
            record['picture'] = picture_path.relative_to(self.out_dir).as_posix()
        if isinstance(outcome, SegmentationResult):
            frame = '' if outcome.frame is None else f'/{outcome.frame:06}'
            record['mask'] = f'{MASKS_FOLDER}/{self.mask_names(file).as_posix()}{frame}.png'
            save_mask(outcome.mask, outcome.palette, self.out_dir / record['mask'])
        self.records.append(record)

    def _write_picture(self, result: Result, file: Path) -> Path:
        """Draw a result into an image file, or as a video's next frame. Return the file's path."""
        picture = result.plot()
        folder = self.out_dir / PICTURES_FOLDER
        if result.time is None:
            return save_picture(picture, folder / self.picture_names(file, picture_suffix(file)))
        if result.frame == 0:
            self.open_video.close()
            suffix = file.suffix if file.suffix == '.mp4' else f'{file.suffix}.mp4'
            self.video = VideoWriter(folder / self.picture_names(file, suffix), file, picture.size)
            self.open_video.callback(self.video.close)
        self.video.write(picture, result.time)
        return self.video.path


class OutputNames:
    """Gives each input file a unique output name, based on its path relative to ``root``."""

    def __init__(self, root: Path) -> None:
        self.root = root
        #: The input file that has taken each name, by the name in lower case.
        self.owners: dict[str, Path] = {}

    def __call__(self, file: Path, suffix: str | None = None) -> Path:
        """Return the relative output path for an input file, with ``suffix`` in place of its own.

        Underscores are added to a name that another input has taken.
        """
        name = file.relative_to(self.root)
        name = name.with_name(shorten_file_name(name.name))
        stem = name.with_suffix('')
        if suffix is None:
            suffix = name.suffix
        # Files such as a.jpg and a.png may get the same suffix, and some file systems ignore case.
        while self.owners.setdefault(f'{stem}{suffix}'.casefold(), file) != file:
            stem = Path(f'{stem}_')
        return Path(f'{stem}{suffix}')
