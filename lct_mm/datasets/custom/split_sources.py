"""Finds and reads the places where a dataset states its splits. ``splits.py`` decides."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from ...common.errors import InputError
from ..formats.file_tree import FileTree, read_description, read_lines
from ..formats.findings import Finding, Kind
from ..formats.image_index import ImageIndex
from ..formats.options import ReadOptions
from ..formats.records import Sample
from ..formats.split_names import HOLDOUT, split_folders, split_name
from ..formats.tables import read_image_table, split_column
from .split_record import SplitSource

LIST_SUFFIXES = ('.txt', '.lst', '.list', '.csv')
WORDS = ('train', 'val', 'test', HOLDOUT)
SPLIT_FLAGS = 'Settle it with --train, --val, --test or --skip.'

#: The images that a source names, by the split as the source calls it.
Members = dict[str, set[Path]]


class SplitSources:
    """Reads what a dataset says about the splits of its labelled images."""

    def __init__(self, samples: Sequence[Sample], files: FileTree) -> None:
        self.samples, self.files = samples, files
        #: The images that a list names and that are not there.
        self.findings: list[Finding] = []
        self._read: dict[tuple[str, str], Members] = {}
        #: The images in each folder and of each label file.
        self.under: dict[tuple[str, ...], set[Path]] = defaultdict(set)
        for sample in samples:
            for parts in (files.parts(path) for path in (sample.image, sample.source) if path):
                for length in range(len(parts) + 1):
                    self.under[parts[:length]].add(sample.image)

    @cached_property
    def index(self) -> ImageIndex:
        return ImageIndex(self.files.root, self.under[()])

    def members(self, source: SplitSource) -> set[Path]:
        if source.kind == 'path':
            return self._at(self.files.root / source.path, source.word)
        if (key := (source.kind, source.path)) not in self._read:
            readers = dict(description=self._description, table=self._table, field=self._field)
            read = readers.get(source.kind, self._names)
            self._read[key] = read(self.files.root / source.path)
        return self._read[key].get(source.word, set())

    def from_flags(self, options: ReadOptions) -> list[SplitSource]:
        return [SplitSource(s, 'path', path, s) for s in WORDS for path in options.paths(s)]

    def candidates(self, list_folder: str) -> list[list[SplitSource]]:
        """Return the sources of each kind, the most explicit kind first.

        ``list_folder`` is the folder of VOC's ImageSets that is meant for the task.
        """
        files, label_files = self.files, {sample.source for sample in self.samples}
        descriptions = files.ending('.yaml', '.yml', '.data')
        descriptions += [path for path in files.ending('.json') if 'split' in path.stem.lower()]
        descriptions = [path for path in descriptions if path not in label_files and _entries(path)]
        depth = min((len(path.parts) for path in descriptions), default=0)
        lists = _named(path for path in files.ending(*LIST_SUFFIXES) if path not in label_files)
        lists = {p: name for p, name in lists.items() if p.parent.name == list_folder} or lists
        # VOC has a `cat_train.txt` and a `trainval.txt` beside `train.txt`.
        plain = {
            name.split for p, name in lists.items() if not name.rest and not is_trainval(p.name)
        }
        lists = {
            path: name
            for path, name in lists.items()
            if name.split not in plain or not (name.rest or is_trainval(path.name))
        }
        of_many = (p for p in label_files if p and p.is_file() and p.stem not in self._image_stems)
        groups = [
            self._with_every_word(
                'description', [p for p in descriptions if len(p.parts) == depth]
            ),
            self._paths({path: name.split for path, name in lists.items()}),
            self._with_every_word('table', files.ending('.csv', '.tsv')),
            self._with_every_word('field', [files.root]),
            self._paths({path: name.split for path, name in _named(of_many).items()}),
            self._paths(self._folders(certain=True)),
        ]
        groups = [[source for source in group if self.members(source)] for group in groups]
        return groups if any(groups) else [self._with_every_word('names', [files.root])]

    def doubtful_folders(self) -> list[SplitSource]:
        """Return the folders, such as `road_test`, whose names may or may not hold images out."""
        return [s for s in self._paths(self._folders(certain=False)) if s.split != 'train']

    def unused_files(self, used: Iterable[SplitSource]) -> list[Path]:
        """Return the files that seem to state a split, and that gave no source."""
        files = self.files
        known = {s.path for s in used} | {files.name(s.source) for s in self.samples if s.source}
        named = files.ending(
            '.yaml', '.yml', '.json', '.tsv', '.npy', '.mat', '.pkl', *LIST_SUFFIXES
        )
        paths = [
            path for path in named if re.search(r'(?<![a-z])splits?(?![a-z])', path.stem.lower())
        ]
        if len({image.parent for image in self.under[()]}) > 1:
            paths += [
                p
                for p in files.ending('.yaml', '.yml')
                if len(set(map(str, _entries(p).values()))) > 1
            ]
        return [path for path in paths if files.name(path) not in known]

    @cached_property
    def _image_stems(self) -> set[str]:
        return {path.stem for s in self.samples for path in (s.image, s.mask) if path}

    def _paths(self, splits: dict[Path, str]) -> list[SplitSource]:
        return [
            SplitSource(s, 'path', self.files.name(path), s) for path, s in sorted(splits.items())
        ]

    def _with_every_word(self, kind: str, paths: Iterable[Path]) -> list[SplitSource]:
        sources = (SplitSource(w, kind, self.files.name(path), w) for path in paths for w in WORDS)
        return [source for source in sources if self.members(source)]

    def _folders(self, certain: bool) -> dict[Path, str]:
        """Return the split folders of the images, or else of their label files."""
        places = {
            (self.files.parts(s.image)[:-1], self.files.parts(s.source or s.image)[:-1], _class(s))
            for s in self.samples
        }
        known = split_folders(folders for *paths, _ in places for folders in paths)
        found = {}
        for *paths, own_class in places:
            starts = [folders[:n] for folders in paths for n in range(1, len(folders) + 1)]
            # The image's own class folder is no split, even if it is called `train`.
            own = [start for start in starts[: len(paths[0])] if start[-1] == own_class][-1:]
            named = [
                (start, n.split)
                for start in starts
                if start not in own and (n := split_name(start[-1]))
            ]
            sure = [(start, split) for start, split in named if start in known]
            if choices := sure if certain else [] if sure else named:
                start, split = min(choices, key=lambda choice: choice[1] == 'train')
                found[self.files.root.joinpath(*start)] = split
        return found

    def _at(self, path: Path, split: str) -> set[Path]:
        """Return the images in a folder, of a label file, or in a list."""
        parts = self.files.parts(path)
        if parts in self.under or path.suffix.lower() not in LIST_SUFFIXES or not path.is_file():
            return self.under.get(parts, set())
        if (key := ('list', str(path))) not in self._read:
            own = split_name(path.stem)  # `valid = train.txt` holds nothing out
            split = 'train' if own and own.split == 'train' else split
            self._read[key] = {'': self._listed(read_lines(path), path, split)}
        return self._read[key]['']

    def _listed(self, lines: Sequence[str], path: Path, split: str) -> set[Path]:
        found, missing = set(), []
        for number, line in enumerate(lines):
            # A line may go on with a class or a mask.
            names = line, line.rsplit(maxsplit=1)[0], re.split(r'[\s,;]', line)[0].strip('"')
            images = (self.index.find(name, path, strict=False) for name in names)
            if image := next(filter(None, images), None):
                found.add(image)
            elif number or path.suffix.lower() != '.csv':
                missing.append(self.files.missing(line, path)._replace(split=split))
        if not found:
            self.findings += [Finding(Kind.ORPHAN, self.files.name(path))] if missing else []
        elif split != 'test':  # whose labels are often withheld
            self.findings += missing
        return found

    def _description(self, path: Path) -> Members:
        members: Members = defaultdict(set)
        base = read_description(path, b'path').get('path') or ''
        for word, entries in _entries(path).items():
            places = {entry: self._locate(path, f'{base}/{entry}') for entry in entries}
            members[word].update(*(self._at(place, word) for place in places.values() if place))
            names = (self.index.find(e, path, strict=False) for e in entries if not places[e])
            members[word].update(filter(None, names))
        return members

    def _locate(self, description: Path, stated: str) -> Path | None:
        """Return the longest end of a stated path that exists. Its start is another machine's."""
        parts = [p for p in PurePosixPath(stated.replace('\\', '/')).parts if p.strip('/.')]
        # A `valid/images` that is not here does not mean `images`.
        named = [at for at, part in enumerate(parts[-2:], len(parts[:-2])) if split_name(part)]
        for start in range(named[-1] + 1 if named else len(parts)):
            for folder in (description.parent, self.files.root):
                if (path := folder.joinpath(*parts[start:])).exists():
                    return path
        return None

    def _table(self, path: Path) -> Members:
        members: Members = defaultdict(set)
        has_column = any(
            split_column(re.split(r'\s*["\t,;]+\s*', line)) is not None for line in _head(path)
        )
        table = read_image_table(path, self.index) if has_column else None
        if not table or (column := split_column(table.titles)) is None:
            return members
        flagged = split_name(re.sub(r'(?i)^is.?', '', table.titles[column]))
        for row in (row for row in table.rows if row[column]):
            named, cell = split_name(row[column]), row[column].lower()
            if flagged and cell in ('true', 'yes', '1', 'false', 'no', '0'):
                other = 'test' if flagged.split == 'train' else 'train'
                split = flagged.split if cell in ('true', 'yes', '1') else other
            elif named:
                split = named.split
            else:
                raise InputError(
                    f'{path} has the split {row[column]!r}. Call it train, val or test.'
                )
            members[split].update(filter(None, [self.index.find(row[table.images], path, False)]))
        return members

    def _field(self, _: Path) -> Members:
        return {word: {s.image for s in self.samples if s.split == word} for word in WORDS}

    def _names(self, _: Path) -> Members:
        members: Members = defaultdict(set)
        for sample in self.samples:
            named = split_name(sample.image.stem.partition('.rf.')[0])
            if named and not any(split_name(instance.name) for instance in sample.instances):
                members[named.split].add(sample.image)
        # A few names such as `test.jpg` say nothing.
        held_out = sum(len(images) for word, images in members.items() if word != 'train')
        training, count = len(members.get('train', ())), len(self.samples)
        has_training = training > count / 2 or (training and held_out)
        is_meant = has_training or 0.05 <= held_out / count <= 0.5
        return members if is_meant else {}


def is_trainval(name: str) -> bool:
    return 'val' in name.lower() and 'train' in name.lower()


def _class(sample: Sample) -> str:
    return sample.instances[0].name if sample.instances and not sample.instances[0].box else ''


def _named(paths: Iterable[Path]) -> dict:
    return {path: name for path in paths if (name := split_name(path.stem))}


def _head(path: Path) -> list[str]:
    with path.open(encoding='utf-8-sig', errors='replace') as file:
        return file.read(2000).splitlines()[:5]


def _entries(description: Path) -> dict[str, list[str]]:
    """Return the folders, lists or images that a description names for each split."""
    entries = {}
    for key, value in read_description(description, b'train', b'val', b'test').items():
        values = value if isinstance(value, list) else [value]
        if (
            (named := split_name(key))
            and not named.rest
            and all(isinstance(v, str | int) for v in values)
        ):
            entries[named.split] = [text for v in values if (text := str(v).strip())]
    return {split: texts for split, texts in entries.items() if texts}
