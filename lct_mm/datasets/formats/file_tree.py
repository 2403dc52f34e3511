"""The files under a dataset's folder, and which of them may be read as labels."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from ...common.errors import InputError, as_input_error
from ..decoding import READABLE_SUFFIXES
from ..listing import suffix_of, walk
from .findings import Finding, Kind
from .image_index import ImageIndex, folded
from .split_names import split_name

#: How the files end that `new` writes beside a config.
SHEET, RECORD = '_contact_sheet.png', '_splits.json'

#: A file with such a name is meant as labels, and so must be well formed.
LABEL_NAME = re.compile(r'annot|label|instances|coco')
OTHER_LABELS = 'Export it again, or choose others with --labels.'

#: No description of a dataset is longer. Darknet's suffix is also that of binary files.
MAX_DESCRIPTION_BYTES = 1 << 22


class FileTree:
    """The files under ``root``, less the output of this package's own commands.

    Args:
        root: The dataset's folder.
        patterns: The patterns of ``--labels``, of which a label file must match one.
        skip: The files and folders to leave out.
        recorded: The label files, label folders and class lists that ``new`` has read. If they
            are given, no others are read.
    """

    def __init__(
        self,
        root: Path,
        patterns: Sequence[str] | None = None,
        skip: Collection[str] = (),
        recorded: Collection[str] | None = None,
    ) -> None:
        if not root.is_dir():
            raise InputError(f'There is no folder {root}. Check the path.')
        self.root, self.patterns, self.depth = root, patterns, len(root.parts)
        self.recorded = None if recorded is None else {Path(path).parts for path in recorded}
        self.passed_over: list[Path] = []
        self.by_suffix: dict[str, list[Path]] = defaultdict(list)
        skipped = {Path(path).parts for path in skip}
        for folder, names in walk(root, self.passed_over):
            parts = self.parts(folder)
            if parts and (parts[-1].startswith('work_dirs') or _holds_predictions(folder, names)):
                skipped.add(parts)
            if not is_under(parts, skipped):
                for name in names:
                    if (*parts, name) not in skipped and not name.endswith((SHEET, RECORD)):
                        self.by_suffix[suffix_of(name)].append(folder / name)
        self.passed_over = [p for p in self.passed_over if not is_under(self.parts(p), skipped)]
        self.images = sorted(self.ending(*READABLE_SUFFIXES), key=lambda path: path.parts)

    @cached_property
    def index(self) -> ImageIndex:
        return ImageIndex(self.root, self.images)

    def parts(self, path: Path) -> tuple[str, ...]:
        return path.parts[self.depth :]

    def name(self, path: Path) -> str:
        """Return a path from the dataset's folder."""
        return '/'.join(self.parts(path)) or '.'

    def missing(self, image: str, source: Path) -> Finding:
        return Finding(Kind.MISSING, image or source.stem, source=self.name(source))

    def ending(self, *suffixes: str) -> list[Path]:
        return [path for suffix in suffixes for path in self.by_suffix.get(suffix, ())]

    def labels(self, *suffixes: str) -> list[Path]:
        """Return the files with these suffixes that may be read as labels."""
        paths = self.ending(*suffixes)
        if self.patterns:
            paths = [p for p in paths if any(fnmatchcase(self.name(p), x) for x in self.patterns)]
        if self.recorded is None:
            return paths
        # A recorded folder includes its subfolders, unless it is the dataset's own.
        inner, has_root = self.recorded - {()}, () in self.recorded
        return [
            path
            for path in paths
            if is_under(self.parts(path), inner) or (has_root and path.parent == self.root)
        ]

    def side_files(self, *patterns: str) -> list[Path]:
        """Return the files of these names, such as class lists.

        The folder of one split takes them from the folder above it, if it has none of its own.
        """
        paths = self.ending(*dict.fromkeys(map(suffix_of, patterns)))
        if self.recorded is not None:
            paths = [path for path in paths if self.parts(path) in self.recorded]
        above = sorted(self.root.resolve().parent.glob('*.*')) if self.is_one_split else []
        for candidates in (paths, above):
            if found := [
                p for p in candidates if any(fnmatchcase(p.name.lower(), x) for x in patterns)
            ]:
                return found
        return []

    @cached_property
    def is_one_split(self) -> bool:
        named = split_name(self.root.resolve().name)
        return named is not None and not named.rest

    def json_files(self, *keys: str) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Yield the content of each label file that may have one of the keys."""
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
        """Yield the files that may hold labels. Another program's need not be well formed."""
        for path in self.labels(suffix):
            text = path.read_bytes()
            if (
                any(mark.encode() in text for mark in marks)
                or b'\0' in text  # UTF-16
                or not text.strip()
                or LABEL_NAME.search(path.stem.lower())
                or split_name(path.stem)
                or folded(path.stem) in self.index.by_stem
            ):
                yield path, text


def is_under(parts: tuple[str, ...], places: Collection[tuple[str, ...]]) -> bool:
    return any(parts[:length] in places for length in range(len(parts) + 1))


def read_text(path: Path) -> str:
    with as_input_error(UnicodeError, f'{path} is not UTF-8 text', 'Save it as UTF-8.'):
        return path.read_bytes().decode('utf-8-sig')


def read_lines(path: Path) -> list[str]:
    return list(filter(None, map(str.strip, read_text(path).splitlines())))


def read_description(path: Path, *words: bytes) -> dict[str, Any]:
    """Return the entries of a data.yaml, an obj.data or a JSON file that has one of the words."""
    start = path.read_bytes() if path.stat().st_size < MAX_DESCRIPTION_BYTES else b''
    if not any(word in start.lower().replace(b'\0', b'') for word in words):
        return {}
    with as_input_error(
        (yaml.YAMLError, ValueError), f'{path} is damaged', 'Correct it, or --skip it.'
    ):
        if path.suffix.lower() == '.data':
            content: Any = dict(line.partition('=')[::2] for line in read_lines(path))
        elif path.suffix.lower() == '.json':
            content = json.loads(start)
        else:  # this loader leaves all as text, so that a class called `no` keeps its name
            content = yaml.load(read_text(path), yaml.BaseLoader)
    return {k.strip().lower(): v for k, v in content.items()} if isinstance(content, dict) else {}


def _holds_predictions(folder: Path, names: list[str]) -> bool:
    if 'predictions.json' not in names:
        return False
    with (folder / 'predictions.json').open('rb') as file:
        return file.read(17) == b'{"format_version"'
