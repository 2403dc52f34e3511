"""The files under a dataset's folder, and which image a label means."""

import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

from ...errors import InputError, abbreviate, as_input_error
from ..decoding import READABLE_SUFFIXES
from ..images import IMAGE_SUFFIXES
from ..listing import suffix_of, walk
from .split_names import split_name

SHEET = '_contact_sheet.png'
#: Folders of pictures that are neither photos nor masks of classes.
OTHER_PICTURES = re.compile(r'segmentationobject|visuali[sz]ation|preview|overlay')
PHOTO_FOLDER = re.compile(r'(jpeg)?(images?|imgs?)')
LABEL_NAME = re.compile(r'annot|label|instances|coco')
OTHER_LABELS = 'Export it again, or choose others with --labels.'

#: A path from the dataset's folder.
Parts = tuple[str, ...]


class FileTree:
    """The files under ``root``.

    Args:
        root: The dataset's folder.
        labels: Patterns of which label files must match one.
        splits: The folders and files that the user has named for each split, or to ``'skip'``.
    """

    def __init__(
        self,
        root: Path,
        labels: Sequence[str] | None = None,
        splits: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        if not root.is_dir():
            raise InputError(f'There is no folder {root}. Check the path.')
        self.root, self.patterns, self.depth = root, labels, len(root.parts)
        self.given = {
            Path(path).parts: split for split, paths in (splits or {}).items() for path in paths
        }
        self.passed_over: list[Path] = []
        self.by_suffix: dict[str, list[Path]] = defaultdict(list)
        self.images: list[Path] = []
        for folder, names in walk(root, self.passed_over):
            if any(part.startswith('work_dirs') for part in self.parts(folder)):
                continue
            for name in names:
                path, suffix = folder / name, suffix_of(name)
                if self.given and self.given_for(path)[0] == 'skip':
                    continue
                self.by_suffix[suffix].append(path)
                if suffix in READABLE_SUFFIXES and SHEET not in name:
                    self.images.append(path)

    @cached_property
    def index(self) -> 'ImageIndex':
        return ImageIndex(self, self.images)

    @cached_property
    def _stems(self) -> set[str]:
        return {folded(each.stem) for each in self.images}

    def parts(self, path: Path) -> Parts:
        return path.parts[self.depth :]

    def name(self, path: Path) -> str:
        return '/'.join(self.parts(path))

    def ending(self, *suffixes: str) -> list[Path]:
        return [path for suffix in suffixes for path in self.by_suffix.get(suffix, ())]

    def labels(self, *suffixes: str) -> list[Path]:
        return [
            path
            for path in self.ending(*suffixes)
            if not self.patterns
            or any(fnmatchcase(self.name(path), each) for each in self.patterns)
        ]

    def named(self, *names: str) -> list[Path]:
        suffixes = dict.fromkeys(map(suffix_of, names))
        return [path for path in self.ending(*suffixes) if path.name.lower() in names]

    def given_for(self, path: Path) -> tuple[str | None, Parts]:
        """The split that the user has named for a file, and the innermost path that says so."""
        parts = self.parts(path)
        starts = (parts[:length] for length in range(len(parts), -1, -1))
        return next(((self.given[each], each) for each in starts if each in self.given), (None, ()))

    def split_of(self, path: Path, by_name: bool = False) -> str | None:
        """The split that a file's folders suggest, or ``by_name`` first its own name."""
        named = split_name(path.stem) if by_name else None
        return named.split if named else split_folder(self.parts(path)[:-1])[0]

    def split_of_missing(
        self, source: Path, name: str = '', stated: str | None = None
    ) -> str | None:
        """The split that an image would be in, going by its label file and the name in that."""
        *folders, stem = re.split(r'[\\/]+', name or source.stem)
        own = split_name(stem)
        splits = [self.given_for(source)[0], stated, self.split_of(source)]
        splits += [split_folder(tuple(folders))[0], own.split if own else None]
        return next((each for each in splits if each not in (None, 'train')), None)

    def json_files(self, *keys: str) -> Iterator[tuple[Path, dict[str, Any]]]:
        """The files that may have one of the keys."""
        for path, text in self._candidates('.json', [f'"{key}"' for key in keys]):
            with as_input_error(ValueError, f'{path} is not JSON', OTHER_LABELS):
                content = json.loads(text)
            if isinstance(content, dict):
                yield path, content

    def xml_files(self, tag: str) -> Iterator[tuple[Path, ElementTree.Element]]:
        errors = (ElementTree.ParseError, ValueError, LookupError)
        for path, text in self._candidates('.xml', [f'<{tag}']):
            with as_input_error(errors, f'{path} is not XML', OTHER_LABELS):
                root = ElementTree.fromstring(text.lstrip())
            if root.tag == tag:
                yield path, root

    def _candidates(self, suffix: str, marks: Sequence[str]) -> Iterator[tuple[Path, bytes]]:
        """The files that may hold labels. Another program's need not be well formed."""
        for path in self.labels(suffix):
            text = path.read_bytes()
            if (
                any(mark.encode() in text for mark in marks)
                or b'\0' in text  # UTF-16
                or not text.strip()
                or LABEL_NAME.search(path.stem.lower())
                or split_name(path.stem)
                or folded(path.stem) in self._stems
            ):
                yield path, text


@lru_cache(maxsize=4096)
def split_folder(folders: Parts) -> tuple[str | None, Parts]:
    """The split that a path of folders suggests, and the path up to the one that does."""
    found = [(name, at) for at, each in enumerate(folders, 1) if (name := split_name(each))]
    # `val/train_station` is for validation, and so is `val/train`.
    found = [each for each in found if not each[0].rest] or found
    found = [each for each in found if each[0].split != 'train'] or found
    return (found[-1][0].split, folders[: found[-1][1]]) if found else (None, ())


class ImageIndex:
    """Finds an image by the end of its path, since tools record paths of their own machine."""

    def __init__(self, tree: FileTree, images: Iterable[Path], *affixes: re.Pattern) -> None:
        """An image is also found without one of the ``affixes`` of its name."""
        self.tree = tree
        self.by_ending: dict[Parts, list[Path]] = defaultdict(list)
        self.splits = {image: tree.split_of(image) for image in images}
        self.known_splits = set(self.splits.values())
        for image in self.splits:
            folders = tree.parts(image)[:-1]
            for stem in {image.stem, *(each.sub('', image.stem) for each in affixes)}:
                parts = tuple(map(folded, (*folders, stem)))
                for start in range(len(parts)):
                    self.by_ending[parts[start:]].append(image)

    def find(
        self, stem: str, suffix: str, source: Path, split: str | None = None, strict: bool = True
    ) -> Path | None:
        """The image at the end of the path ``stem``, which the label file ``source`` names.

        If ``strict``, a namesake in the folder of another split is another image.
        """
        spellings = (tuple(re.split(r'[\\/]+', folded(each))) for each in (stem, unquote(stem)))
        endings = (self.by_ending.get(parts[n:]) for parts in spellings for n in range(len(parts)))
        found = next(filter(None, endings), [])
        if strict and split and split in self.known_splits:
            found = [each for each in found if self.splits[each] in (split, None)]
        for merit in (
            lambda each: self.splits[each] == split,
            lambda each: not OTHER_PICTURES.search(each.parent.name.lower()),
            lambda each: each.suffix.lower() == suffix.lower(),
            lambda each: stem.endswith(each.stem),
            lambda each: len(os.path.commonpath([each, source])),
            lambda each: len(set(each.parts) & set(source.parts)),
            lambda each: any(PHOTO_FOLDER.fullmatch(p.lower()) for p in self.tree.parts(each)),
            lambda each: source.parent.name.startswith(each.parent.name),  # as with `cats_masks`
        ):
            if len(found) > 1:
                best = max(map(merit, found))
                found = [each for each in found if merit(each) == best]
        if len({each.parent for each in found}) > 1:
            raise InputError(
                f'{source} could mean {abbreviate(found)}. Leave the others out with --skip.'
            )
        # Of one name in several formats, the usual one. The report names the others.
        return min(found, key=lambda each: each.suffix.lower() not in IMAGE_SUFFIXES, default=None)

    def find_name(
        self, name: str, source: Path, split: str | None = None, strict: bool = True
    ) -> Path | None:
        """The image of a name with or without its suffix."""
        suffix = suffix_of(name)
        if suffix not in READABLE_SUFFIXES:
            return self.find(name, '', source, split, strict)
        return self.find(name[: -len(suffix)], suffix, source, split, strict)

    def find_namesake(self, label: Path, suffix: str = '') -> Path | None:
        """The image that has a label file's own name."""
        stem = '/'.join([*self.tree.parts(label)[:-1], label.stem])
        return self.find(stem, suffix, label, self.tree.split_of(label))


def folded(name: str) -> str:
    return unicodedata.normalize('NFC', name).casefold()


def read_text(path: Path) -> str:
    with as_input_error(UnicodeError, f'{path} is not UTF-8 text', 'Save it as UTF-8.'):
        return path.read_bytes().decode('utf-8-sig')


def read_lines(path: Path) -> list[str]:
    return list(filter(None, map(str.strip, read_text(path).splitlines())))
