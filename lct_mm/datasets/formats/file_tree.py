"""The files under a dataset's folder, and which image a label means."""

import os
import re
import string
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from PIL import ExifTags, Image

from ...errors import InputError, abbreviate, as_input_error
from ..images import IMAGE_ERRORS, IMAGE_SUFFIXES
from ..masks import QUARTER_TURNS

SKIPPED_FOLDERS = ('.', '__MACOSX', 'work_dirs')
SHEET = '_contact_sheet.png'
SPLIT_WORD = re.compile(
    r'(?<![a-z])(train|val|test)(?:ing|id|idation)?(?:annot|labels?|masks?|images?|set)?(?![a-z])'
)


class FileTree:
    """The files under ``root``. Label files must match one of the patterns ``labels``, if any."""

    def __init__(self, root: Path, labels: Sequence[str] | None = None) -> None:
        if not root.is_dir():
            raise InputError(f'There is no folder {root}. Check the path.')
        self.root, self.patterns = root, labels
        self.files: list[Path] = []
        visited = set()
        for parent, folders, names in os.walk(root, followlinks=True):
            folders[:] = sorted(name for name in folders if not name.startswith(SKIPPED_FOLDERS))
            if (real := os.path.realpath(parent)) in visited:  # through a link
                folders.clear()
                continue
            visited.add(real)
            self.files += [Path(parent, name) for name in sorted(names) if name[0] != '.']
        self.images = [each for each in self.ending(*IMAGE_SUFFIXES) if SHEET not in each.name]

    def parts(self, path: Path) -> tuple[str, ...]:
        return path.parts[len(self.root.parts) :]

    def ending(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.name.lower().endswith(suffixes)]

    def labels(self, suffix: str) -> list[Path]:
        return [
            path
            for path in self.ending(suffix)
            if not self.patterns
            or any(fnmatchcase('/'.join(self.parts(path)), each) for each in self.patterns)
        ]

    def named(self, *names: str) -> list[Path]:
        return [path for path in self.files if path.name.lower() in names]

    def split_of(self, path: Path, by_name: bool = False) -> str | None:
        """The split that a file's folders tell, or ``by_name`` also its own name."""
        *folders, name = (part.lower() for part in self.parts(path))
        # `val/train_station` is for validation.
        telling = [each for each in folders if SPLIT_WORD.fullmatch(each.rstrip(string.digits))]
        words = SPLIT_WORD.findall('/'.join([*(telling or folders), name if by_name else '']))
        return words[-1] if words else None


class ImageIndex:
    """Finds an image by the end of its path, since tools record paths of their own machine."""

    def __init__(self, tree: FileTree, images: Iterable[Path]) -> None:
        self.tree = tree
        self.by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self.splits = {image: tree.split_of(image) for image in images}
        self.known_splits = set(self.splits.values())
        for image in self.splits:
            parts = tuple(map(folded, (*tree.parts(image)[:-1], image.stem)))
            for start in range(len(parts)):
                self.by_ending[parts[start:]].append(image)

    def find(self, stem: str, suffix: str, source: Path, split: str | None = None) -> Path | None:
        """The image at the end of the path ``stem``, which the label file ``source`` names."""
        spellings = (tuple(re.split(r'[\\/]+', folded(each))) for each in (stem, unquote(stem)))
        endings = (self.by_ending.get(parts[n:]) for parts in spellings for n in range(len(parts)))
        found = next(filter(None, endings), [])
        if split and split in self.known_splits:  # a namesake in another split is another image
            found = [each for each in found if self.splits[each] in (split, None)]
        for merit in (
            lambda each: self.splits[each] == split,
            lambda each: each.suffix.lower() == suffix.lower(),
            lambda each: stem.endswith(each.stem),
            lambda each: len(os.path.commonpath([each, source])),
        ):
            if len(found) > 1:
                best = max(map(merit, found))
                found = [each for each in found if merit(each) == best]
        if len(found) > 1:
            raise InputError(
                f'{source} could mean {abbreviate(found)}. Point --data at a folder with only one.'
            )
        return found[0] if found else None


def folded(name: str) -> str:
    return unicodedata.normalize('NFC', name).casefold()


def read_lines(path: Path) -> list[str]:
    with as_input_error(UnicodeError, f'{path} is not UTF-8 text', 'Save it as UTF-8.'):
        return list(filter(None, map(str.strip, path.read_text('utf-8-sig').splitlines())))


def upright_size(path: Path) -> tuple[int, int]:
    """Height and width, from the header alone."""
    with (
        as_input_error(IMAGE_ERRORS, f'{path} is not an image', 'Replace or remove it.'),
        Image.open(path) as image,
    ):
        turned = image.getexif().get(ExifTags.Base.Orientation) in QUARTER_TURNS
        return (image.width, image.height) if turned else (image.height, image.width)
