"""Reads the places where a dataset states its splits. ``splits.py`` chooses among them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from ...common.errors import InputError
from ..formats.file_tree import FileTree, read_description, read_lines
from ..formats.findings import Finding, FindingKind
from ..formats.image_index import ImageIndex
from ..formats.options import ReadOptions
from ..formats.records import Sample
from ..formats.split_names import HOLDOUT, split_folders, split_name
from ..formats.tables import read_image_table, split_column
from .split_record import SplitSource

LIST_SUFFIXES = ('.txt', '.lst', '.list', '.csv')
#: The splits that a source may name.
WORDS = ('train', 'val', 'test', HOLDOUT)
SPLIT_REMEDY = 'Settle it with --train, --val, --test or --skip.'

#: The images that a source names, keyed by the split as the source calls it.
Members = dict[str, set[Path]]


class SplitSources:
    """Reads what a dataset says about the splits of its labelled images."""

    def __init__(self, samples: Sequence[Sample], files: FileTree) -> None:
        self.samples = samples
        self.files = files
        #: The findings about images that a split list names and that are missing.
        self.findings: list[Finding] = []
        self._cache: dict[tuple[str, str], Members] = {}
        #: The images under each folder and those of each label file, keyed by the path's parts.
        self.images_at: dict[tuple[str, ...], set[Path]] = defaultdict(set)
        for sample in samples:
            for parts in (files.parts(path) for path in (sample.image, sample.source) if path):
                for length in range(len(parts) + 1):
                    self.images_at[parts[:length]].add(sample.image)

    @cached_property
    def index(self) -> ImageIndex:
        """An index that finds the labelled images by name."""
        return ImageIndex(self.files.root, self.images_at[()])

    def members(self, source: SplitSource) -> set[Path]:
        """Return the labelled images that a source puts in its split. Files are read once."""
        if source.kind == 'path':
            return self._images_of_path(self.files.root / source.path, source.word)
        if (key := (source.kind, source.path)) not in self._cache:
            readers = dict(
                description=self._read_description, table=self._read_table, field=self._read_field
            )
            read = readers.get(source.kind, self._read_image_names)
            self._cache[key] = read(self.files.root / source.path)
        return self._cache[key].get(source.word, set())

    def from_flags(self, options: ReadOptions) -> list[SplitSource]:
        """Return a source for each path given to ``--train``, ``--val`` or ``--test``."""
        return [
            SplitSource(split, 'path', path, split)
            for split in WORDS
            for path in options.paths(split)
        ]

    def candidates(self, list_folder: str) -> list[list[SplitSource]]:
        """Return the dataset's split sources in groups of one kind, the most explicit first.

        The order is: descriptions, lists, tables, label fields, the names of label files, and
        folders. The images' names are used only if there is nothing else. ``list_folder`` is the
        folder of VOC's ``ImageSets`` that is meant for the task.
        """
        files = self.files
        label_files = {sample.source for sample in self.samples}
        descriptions = files.with_suffixes('.yaml', '.yml', '.data')
        descriptions += [
            path for path in files.with_suffixes('.json') if 'split' in path.stem.lower()
        ]
        descriptions = [
            path for path in descriptions if path not in label_files and _description_entries(path)
        ]
        depth = min((len(path.parts) for path in descriptions), default=0)
        lists = _named_as_splits(
            path for path in files.with_suffixes(*LIST_SUFFIXES) if path not in label_files
        )
        lists = {
            path: name for path, name in lists.items() if path.parent.name == list_folder
        } or lists
        # VOC has `cat_train.txt` and `trainval.txt` beside `train.txt`. The plain name wins.
        plainly_named = {
            name.split
            for path, name in lists.items()
            if not name.rest and not is_trainval(path.name)
        }
        lists = {
            path: name
            for path, name in lists.items()
            if name.split not in plainly_named or not (name.rest or is_trainval(path.name))
        }
        multi_image_labels = (
            path
            for path in label_files
            if path and path.is_file() and path.stem not in self._image_stems
        )
        groups = [
            self._nonempty_sources(
                'description', [path for path in descriptions if len(path.parts) == depth]
            ),
            self._path_sources({path: name.split for path, name in lists.items()}),
            self._nonempty_sources('table', files.with_suffixes('.csv', '.tsv')),
            self._nonempty_sources('field', [files.root]),
            self._path_sources(
                {path: name.split for path, name in _named_as_splits(multi_image_labels).items()}
            ),
            self._path_sources(self._split_folders(certain=True)),
        ]
        groups = [[source for source in group if self.members(source)] for group in groups]
        return groups if any(groups) else [self._nonempty_sources('names', [files.root])]

    def doubtful_folders(self) -> list[SplitSource]:
        """Return sources for folders such as `road_test`, which may or may not be held out."""
        return [
            source
            for source in self._path_sources(self._split_folders(certain=False))
            if source.split != 'train'
        ]

    def unused_files(self, used: Iterable[SplitSource]) -> list[Path]:
        """Return the files that seem to state a split, but from which no ``used`` source comes."""
        files = self.files
        known = {source.path for source in used}
        known |= {files.name(sample.source) for sample in self.samples if sample.source}
        named = files.with_suffixes(
            '.yaml', '.yml', '.json', '.tsv', '.npy', '.mat', '.pkl', *LIST_SUFFIXES
        )
        paths = [
            path for path in named if re.search(r'(?<![a-z])splits?(?![a-z])', path.stem.lower())
        ]
        if len({image.parent for image in self.images_at[()]}) > 1:
            paths += [
                path
                for path in files.with_suffixes('.yaml', '.yml')
                if len(set(map(str, _description_entries(path).values()))) > 1
            ]
        return [path for path in paths if files.name(path) not in known]

    @cached_property
    def _image_stems(self) -> set[str]:
        """The file stems of all labelled images and their masks."""
        return {
            path.stem for sample in self.samples for path in (sample.image, sample.mask) if path
        }

    def _path_sources(self, splits: dict[Path, str]) -> list[SplitSource]:
        """Return a source of the kind ``'path'`` for each path with its split, sorted by path."""
        return [
            SplitSource(split, 'path', self.files.name(path), split)
            for path, split in sorted(splits.items())
        ]

    def _nonempty_sources(self, kind: str, paths: Iterable[Path]) -> list[SplitSource]:
        """Return a source of this kind for each path and each split for which it names images."""
        sources = (
            SplitSource(word, kind, self.files.name(path), word) for path in paths for word in WORDS
        )
        return [source for source in sources if self.members(source)]

    def _split_folders(self, certain: bool) -> dict[Path, str]:
        """Return the folders that are named as splits, on the paths of images or label files.

        With ``certain``, these are the folders that are clearly splits. Without it, they are the
        folders with a doubtful name, for the samples that lie in no clear split folder.
        """
        places = {
            (
                self.files.parts(sample.image)[:-1],
                self.files.parts(sample.source or sample.image)[:-1],
                _image_class(sample),
            )
            for sample in self.samples
        }
        clear_splits = split_folders(folder for *folders, _ in places for folder in folders)
        found = {}
        for image_folder, label_folder, image_class in places:
            image_ancestors = _ancestors(image_folder)
            # The image's own class folder is not a split, even if it is called `train`.
            class_folder = next(
                (folder for folder in reversed(image_ancestors) if folder[-1] == image_class), None
            )
            named = [
                (folder, name.split)
                for folder in image_ancestors + _ancestors(label_folder)
                if folder != class_folder and (name := split_name(folder[-1]))
            ]
            clear = [(folder, split) for folder, split in named if folder in clear_splits]
            doubtful = [] if clear else named
            if choices := clear if certain else doubtful:
                # A held-out folder wins over a training folder on the same path.
                folder, split = min(choices, key=lambda choice: choice[1] == 'train')
                found[self.files.root.joinpath(*folder)] = split
        return found

    def _images_of_path(self, path: Path, split: str) -> set[Path]:
        """Return the images under a folder, of a label file, or named in a list file.

        ``split`` is the split under which a list's missing images are reported.
        """
        parts = self.files.parts(path)
        if (
            parts in self.images_at
            or path.suffix.lower() not in LIST_SUFFIXES
            or not path.is_file()
        ):
            return self.images_at.get(parts, set())
        if (key := ('list', str(path))) not in self._cache:
            # A description may say `valid = train.txt`, which holds nothing out.
            named = split_name(path.stem)
            if named and named.split == 'train':
                split = 'train'
            self._cache[key] = {'': self._images_in_list(read_lines(path), path, split)}
        return self._cache[key]['']

    def _images_in_list(self, lines: Sequence[str], path: Path, split: str) -> set[Path]:
        """Return the images that a list's lines name, and add the missing ones to the findings."""
        found = set()
        missing = []
        for line_index, line in enumerate(lines):
            # The image's name may be followed by a class or by a mask's name.
            names = line, line.rsplit(maxsplit=1)[0], re.split(r'[\s,;]', line)[0].strip('"')
            images = (self.index.find(name, path, strict=False) for name in names)
            if image := next(filter(None, images), None):
                found.add(image)
            elif line_index > 0 or path.suffix.lower() != '.csv':  # A CSV may start with titles.
                missing.append(self.files.missing_image(line, path)._replace(split=split))
        if not found:
            if missing:
                self.findings.append(Finding(FindingKind.ORPHAN, self.files.name(path)))
        elif split != 'test':  # The labels of a test split are often withheld.
            self.findings += missing
        return found

    def _read_description(self, path: Path) -> Members:
        """Return the images of each split that a description such as data.yaml names."""
        members: Members = defaultdict(set)
        base = read_description(path, b'path').get('path') or ''
        for word, entries in _description_entries(path).items():
            places = {entry: self._locate(path, f'{base}/{entry}') for entry in entries}
            members[word].update(
                *(self._images_of_path(place, word) for place in places.values() if place)
            )
            names = (
                self.index.find(entry, path, strict=False) for entry in entries if not places[entry]
            )
            members[word].update(filter(None, names))
        return members

    def _locate(self, description: Path, stated: str) -> Path | None:
        """Return the existing file or folder that a description's path means, or None.

        The path may start with another machine's folders, so the longest ending that exists beside
        the description or in the dataset's folder is taken.
        """
        parts = [
            part for part in PurePosixPath(stated.replace('\\', '/')).parts if part.strip('/.')
        ]
        # A split's name near the end must be kept: a missing `valid/images` does not mean `images`.
        last_two = range(len(parts))[-2:]
        named = [index for index in last_two if split_name(parts[index])]
        for start in range(named[-1] + 1 if named else len(parts)):
            for folder in (description.parent, self.files.root):
                if (path := folder.joinpath(*parts[start:])).exists():
                    return path
        return None

    def _read_table(self, path: Path) -> Members:
        """Return the images of each split, from a table's column such as `split` or `is_valid`."""
        members: Members = defaultdict(set)
        has_column = any(
            split_column(re.split(r'\s*["\t,;]+\s*', line)) is not None
            for line in _first_lines(path)
        )
        table = read_image_table(path, self.index) if has_column else None
        if not table or (column := split_column(table.titles)) is None:
            return members
        yes_no_column = split_name(re.sub(r'(?i)^is.?', '', table.titles[column]))
        for row in (row for row in table.rows if row[column]):
            named = split_name(row[column])
            cell = row[column].lower()
            if yes_no_column and cell in ('true', 'yes', '1', 'false', 'no', '0'):
                split_if_no = 'test' if yes_no_column.split == 'train' else 'train'
                split = yes_no_column.split if cell in ('true', 'yes', '1') else split_if_no
            elif named:
                split = named.split
            else:
                raise InputError(
                    f'{path} has the split {row[column]!r}. Call it train, val or test.'
                )
            image = self.index.find(row[table.images], path, strict=False)
            members[split].update([image] if image else [])
        return members

    def _read_field(self, _: Path) -> Members:
        """Return the images of each split, from the split field inside the label files."""
        return {
            word: {sample.image for sample in self.samples if sample.split == word}
            for word in WORDS
        }

    def _read_image_names(self, _: Path) -> Members:
        """Return the images of each split by their file names, if enough names mention one."""
        members: Members = defaultdict(set)
        for sample in self.samples:
            named = split_name(sample.image.stem.partition('.rf.')[0])
            if named and not any(split_name(instance.name) for instance in sample.instances):
                members[named.split].add(sample.image)
        # A few names such as `test.jpg` are not a split.
        held_out = sum(len(images) for word, images in members.items() if word != 'train')
        training = len(members.get('train', ()))
        count = len(self.samples)
        has_training = training > count / 2 or (training and held_out)
        is_meant = has_training or 0.05 <= held_out / count <= 0.5
        return members if is_meant else {}


def is_trainval(name: str) -> bool:
    """Return True if a name mentions both training and validation, as `trainval.txt` does."""
    return 'val' in name.lower() and 'train' in name.lower()


def _ancestors(folder: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Return the parts of each folder on the way to ``folder``, from the top to itself."""
    return [folder[:length] for length in range(1, len(folder) + 1)]


def _image_class(sample: Sample) -> str:
    """Return the class of a classification sample, or an empty string for any other sample."""
    return sample.instances[0].name if sample.instances and not sample.instances[0].box else ''


def _named_as_splits(paths: Iterable[Path]) -> dict:
    """Return the ``SplitName`` of each file whose stem mentions a split, keyed by path."""
    return {path: name for path in paths if (name := split_name(path.stem))}


def _first_lines(path: Path) -> list[str]:
    """Return up to five lines from the start of a text file, tolerating any encoding."""
    with path.open(encoding='utf-8-sig', errors='replace') as file:
        return file.read(2000).splitlines()[:5]


def _description_entries(description: Path) -> dict[str, list[str]]:
    """Return the folders, lists or images that a description names for each split."""
    entries = {}
    for key, value in read_description(description, b'train', b'val', b'test').items():
        values = value if isinstance(value, list) else [value]
        named = split_name(key)
        if named and not named.rest and all(isinstance(item, str | int) for item in values):
            entries[named.split] = [text for item in values if (text := str(item).strip())]
    return {split: texts for split, texts in entries.items() if texts}
