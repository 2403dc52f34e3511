"""Lists the files under a dataset's folder, and selects those that may be read as labels."""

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
from .findings import Finding, FindingKind
from .image_index import ImageIndex, fold_name
from .split_names import split_name

#: The ending of the contact sheet that `new` writes beside a config.
CONTACT_SHEET_SUFFIX = '_contact_sheet.png'
#: The ending of the split record that `new` writes beside a config.
SPLIT_RECORD_SUFFIX = '_splits.json'

#: A file with such a name is meant as labels, and so must be well formed.
LABEL_NAME = re.compile(r'annot|label|instances|coco')
LABEL_FILE_REMEDY = 'Export it again, or choose others with --labels.'

#: Larger files are not dataset descriptions. Darknet's `.data` is also a suffix of binary files.
MAX_DESCRIPTION_BYTES = 1 << 22


class FileTree:
    """The files under ``root``, except for the output of this package's own commands.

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
        self.root = root
        self.patterns = patterns
        self.depth = len(root.parts)
        self.recorded = None if recorded is None else {Path(path).parts for path in recorded}
        #: The hidden folders and the files of unknown type, which the report names.
        self.passed_over: list[Path] = []
        self.by_suffix: dict[str, list[Path]] = defaultdict(list)
        skipped = {Path(path).parts for path in skip}
        for folder, names in walk(root, self.passed_over):
            parts = self.parts(folder)
            if parts and (parts[-1].startswith('work_dirs') or _holds_predictions(folder, names)):
                skipped.add(parts)
            if not is_under(parts, skipped):
                for name in names:
                    if (*parts, name) not in skipped and not name.endswith(
                        (CONTACT_SHEET_SUFFIX, SPLIT_RECORD_SUFFIX)
                    ):
                        self.by_suffix[suffix_of(name)].append(folder / name)
        self.passed_over = [
            path for path in self.passed_over if not is_under(self.parts(path), skipped)
        ]
        self.images = sorted(self.with_suffixes(*READABLE_SUFFIXES), key=lambda path: path.parts)

    @cached_property
    def index(self) -> ImageIndex:
        """An index that finds the dataset's images by name."""
        return ImageIndex(self.root, self.images)

    def parts(self, path: Path) -> tuple[str, ...]:
        """Return the parts of a path, relative to the dataset's folder."""
        return path.parts[self.depth :]

    def name(self, path: Path) -> str:
        """Return a path relative to the dataset's folder, as text. The folder itself is ``.``."""
        return '/'.join(self.parts(path)) or '.'

    def missing_image(self, image: str, source: Path) -> Finding:
        """Return the finding that the file ``source`` refers to an image that does not exist."""
        return Finding(FindingKind.MISSING, image or source.stem, source=self.name(source))

    def with_suffixes(self, *suffixes: str) -> list[Path]:
        """Return the files that have one of these lower-case suffixes."""
        return [path for suffix in suffixes for path in self.by_suffix.get(suffix, ())]

    def label_files(self, *suffixes: str) -> list[Path]:
        """Return the files with these suffixes that ``--labels`` and the split record allow."""
        paths = self.with_suffixes(*suffixes)
        if self.patterns:
            paths = [
                path
                for path in paths
                if any(fnmatchcase(self.name(path), pattern) for pattern in self.patterns)
            ]
        if self.recorded is None:
            return paths
        # A recorded folder includes its subfolders, unless it is the dataset's own.
        inner = self.recorded - {()}
        has_root = () in self.recorded
        return [
            path
            for path in paths
            if is_under(self.parts(path), inner) or (has_root and path.parent == self.root)
        ]

    def metadata_files(self, *patterns: str) -> list[Path]:
        """Return the files, such as class lists, whose lower-case names match a glob pattern.

        If the dataset's folder is a single split and has no such file, its parent folder is
        searched too. If the split record lists files, only those count inside the folder.
        """
        paths = self.with_suffixes(*dict.fromkeys(map(suffix_of, patterns)))
        if self.recorded is not None:
            paths = [path for path in paths if self.parts(path) in self.recorded]
        above = sorted(self.root.resolve().parent.glob('*.*')) if self.is_one_split else []
        for candidates in (paths, above):
            found = [
                path
                for path in candidates
                if any(fnmatchcase(path.name.lower(), pattern) for pattern in patterns)
            ]
            if found:
                return found
        return []

    @cached_property
    def is_one_split(self) -> bool:
        """Whether the dataset's folder is itself named as a split, such as ``val``."""
        named = split_name(self.root.resolve().name)
        return named is not None and not named.rest

    def json_files(self, *keys: str) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Yield the path and content of each JSON object file that may hold labels.

        The ``keys`` are hints for finding such files. The content need not have any of them.
        """
        for path, text in self._candidates('.json', [f'"{key}"' for key in keys]):
            with as_input_error(ValueError, f'{path} is not JSON', LABEL_FILE_REMEDY):
                content = json.loads(text)
            if isinstance(content, dict):
                yield path, content

    def xml_files(self, tag: str) -> Iterator[tuple[Path, ElementTree.Element]]:
        """Yield the path and root element of each XML label file whose root is ``tag``."""
        errors = (ElementTree.ParseError, ValueError, LookupError)
        for path, text in self._candidates('.xml', [f'<{tag}']):
            with as_input_error(errors, f'{path} is not XML', LABEL_FILE_REMEDY):
                root = ElementTree.fromstring(text.lstrip())
            if root.tag == tag:
                yield path, root

    def _candidates(self, suffix: str, markers: Sequence[str]) -> Iterator[tuple[Path, bytes]]:
        """Yield the path and bytes of each file that has a marker or otherwise looks like labels.

        Other files are not parsed, because another program's files need not be well formed.
        """
        for path in self.label_files(suffix):
            text = path.read_bytes()
            if (
                any(marker.encode() in text for marker in markers)
                or b'\0' in text  # UTF-16
                or not text.strip()
                or LABEL_NAME.search(path.stem.lower())
                or split_name(path.stem)
                or fold_name(path.stem) in self.index.by_stem
            ):
                yield path, text


def is_under(parts: tuple[str, ...], folders: Collection[tuple[str, ...]]) -> bool:
    """Return True if a path is one of the ``folders`` or lies inside one. All are path parts."""
    return any(parts[:length] in folders for length in range(len(parts) + 1))


def read_text(path: Path) -> str:
    """Return a UTF-8 file's text without its byte order mark, or raise an ``InputError``."""
    with as_input_error(UnicodeError, f'{path} is not UTF-8 text', 'Save it as UTF-8.'):
        return path.read_bytes().decode('utf-8-sig')


def read_lines(path: Path) -> list[str]:
    """Return the lines of a text file, stripped and without the blank ones."""
    return list(filter(None, map(str.strip, read_text(path).splitlines())))


def read_description(path: Path, *words: bytes) -> dict[str, Any]:
    """Parse a dataset description (data.yaml, obj.data or JSON) into a dict with lower-case keys.

    The result is empty if the file is too large, or if its text contains none of the ``words``.
    """
    raw = path.read_bytes() if path.stat().st_size < MAX_DESCRIPTION_BYTES else b''
    if not any(word in raw.lower().replace(b'\0', b'') for word in words):
        return {}
    with as_input_error(
        (yaml.YAMLError, ValueError), f'{path} is damaged', 'Correct it, or --skip it.'
    ):
        if path.suffix.lower() == '.data':
            content: Any = dict(line.partition('=')[::2] for line in read_lines(path))
        elif path.suffix.lower() == '.json':
            content = json.loads(raw)
        else:  # BaseLoader leaves every value as text, so a class called `no` keeps its name.
            content = yaml.load(read_text(path), yaml.BaseLoader)
    return (
        {key.strip().lower(): value for key, value in content.items()}
        if isinstance(content, dict)
        else {}
    )


def _holds_predictions(folder: Path, names: list[str]) -> bool:
    """Return True if a folder, whose files are ``names``, is the output of ``lct-mm predict``."""
    if 'predictions.json' not in names:
        return False
    signature = b'{"format_version"'
    with (folder / 'predictions.json').open('rb') as file:
        return file.read(len(signature)) == signature
