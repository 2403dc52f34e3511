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
from ..common.files import atomic_write, shortened
from .drawing import Colour
from .results import Result, SegmentationResult
from .sources import Unreadable
from .video import VideoWriter

RESULTS, PICTURES, MASKS = 'predictions.json', 'pictures', 'masks'
FORMAT_VERSION = 1
#: A picture keeps its image's format if that is one of these, and is otherwise a JPEG.
PICTURE_SUFFIXES = ('.jpg', '.jpeg', '.png', '.bmp', '.tif', '.tiff', '.webp')


def common_folder(images: Sequence[Path]) -> Path:
    """Outputs are named by their image's path from here, which keeps namesakes apart."""
    return Path(os.path.commonpath([image.parent for image in images]))


def picture_suffix(file: Path) -> str:
    return file.suffix if file.suffix.lower() in PICTURE_SUFFIXES else f'{file.suffix}.jpg'


def save_picture(picture: Image.Image, path: Path) -> Path:
    with atomic_write(path) as partial:
        picture.save(partial, Image.registered_extensions()[path.suffix.lower()], quality=90)
    return path


def save_mask(labels: np.ndarray, palette: Sequence[Colour], path: Path) -> None:
    """Save labels as a palette PNG, or as a 16-bit one if there are too many classes for that."""
    small = len(palette) <= 256
    mask = Image.fromarray(labels.astype(np.uint8 if small else np.uint16))
    if small:
        mask.putpalette([value for colour in palette for value in colour])
    with atomic_write(path) as partial:
        mask.save(partial, 'PNG')


class JsonStream:
    """A JSON object whose last value is a growing list. It is whole after each entry."""

    END = b'\n]}\n'

    def __init__(self, path: Path, header: dict[str, Any], key: str) -> None:
        start = json.dumps({**header, key: []}).removesuffix(']}').encode()
        with atomic_write(path) as partial:
            partial.write_bytes(start + self.END)
        self.path, self.length, self.count = path, len(start), 0

    def append(self, entry: dict[str, Any]) -> None:
        text = f'{"," if self.count else ""}\n{json.dumps(entry)}'.encode()
        try:
            self._write(text)
        except OSError as error:
            self._write(b'')  # into room that the file has already
            raise InputError(
                f'{self.path} cannot be written: {error.strerror}. It holds the first '
                f'{self.count:,} results. Make room, then run again.'
            ) from error
        self.length, self.count = self.length + len(text), self.count + 1

    def _write(self, text: bytes) -> None:
        with self.path.open('r+b') as file:
            file.seek(self.length)
            file.write(text + self.END)
            file.truncate()


class PredictionWriter(ExitStack):
    """Saves each outcome under ``out_dir``, by its file's path from ``root``."""

    def __init__(self, out_dir: Path, root: Path, classes: Sequence[str], pictures: bool) -> None:
        super().__init__()
        self.out_dir, self.pictures = out_dir, pictures
        self.picture_names, self.mask_names = OutputNames(root), OutputNames(root)
        header = dict(format_version=FORMAT_VERSION, classes=list(classes))
        self.records = JsonStream(out_dir / RESULTS, header, 'images')
        self.open_video = self.enter_context(ExitStack())

    def write(self, outcome: Result | Unreadable) -> None:
        if isinstance(outcome, Unreadable):
            self.records.append(dict(path=str(outcome.path), error=str(outcome.error)))
            return
        record, file = outcome.to_dict(), Path(outcome.path or '')
        if self.pictures:
            record['picture'] = self._draw(outcome, file).relative_to(self.out_dir).as_posix()
        if isinstance(outcome, SegmentationResult):
            frame = '' if outcome.frame is None else f'/{outcome.frame:06}'
            record['mask'] = f'{MASKS}/{self.mask_names(file).as_posix()}{frame}.png'
            save_mask(outcome.mask, outcome.palette, self.out_dir / record['mask'])
        self.records.append(record)

    def _draw(self, result: Result, file: Path) -> Path:
        picture, folder = result.plot(), self.out_dir / PICTURES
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
    """Gives each input a name of its own, by its path from ``root``."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.owners: dict[str, Path] = {}

    def __call__(self, file: Path, suffix: str | None = None) -> Path:
        """Return the name with this suffix in place of the file's own, or else with its own."""
        name = file.relative_to(self.root)
        name = name.with_name(shortened(name.name))
        stem, suffix = name.with_suffix(''), name.suffix if suffix is None else suffix
        # Files such as a.jpg and a.png may end with one suffix, and some systems ignore case.
        while self.owners.setdefault(f'{stem}{suffix}'.casefold(), file) != file:
            stem = Path(f'{stem}_')
        return Path(f'{stem}{suffix}')
