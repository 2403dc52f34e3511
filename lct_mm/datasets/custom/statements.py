"""Collects what a dataset says about its splits, wherever it says so."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from ...errors import abbreviate
from ..formats.annotations import MISSING, ORPHANS, Annotations
from ..formats.dataset_files import descriptions
from ..formats.file_tree import FileTree, ImageIndex, Parts, folded, read_lines, split_folder
from ..formats.split_names import split_name

LIST_SUFFIXES = ('.txt', '.lst', '.list', '.csv')
SPLIT_FLAGS = 'Settle it with --train, --val, --test or --skip.'
#: File names alone hold images out only if at least this fraction of them says so.
MIN_NAMED = 0.05


@dataclass
class Statement:
    """What one kind of source says."""

    #: Whether it names all that is to be used, so that the rest was left out on purpose.
    is_complete: bool = False
    #: For each split, its images with the file or folder that names them.
    splits: dict[str, dict[Path, str]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, split: str, images: Iterable[Path], origin: str) -> None:
        for image in images:
            self.splits[split][image] = origin


class Statements:
    """Reads the statements about the images that have labels."""

    def __init__(self, annotations: Annotations, tree: FileTree, list_folder: str) -> None:
        """``list_folder`` is the folder of VOC's ImageSets that is meant for the task."""
        self.annotations, self.tree, self.list_folder = annotations, tree, list_folder
        self.images = dict.fromkeys(item.image for item in annotations.items)
        self._index: ImageIndex | None = None

    def from_flags(self) -> Statement:
        statement, tree = Statement(), self.tree
        for item in self.annotations.items if tree.given else ():
            found = (tree.given_for(each) for each in (item.image, item.source) if each)
            split, parts = max(found, key=lambda each: (each[0] is not None, len(each[1])))
            if split:
                statement.add(split, [item.image], f'--{split} {"/".join(parts) or "."}')
        sources = {item.source for item in self.annotations.items} if tree.given else ()
        lists = set(tree.ending(*LIST_SUFFIXES)) if tree.given else ()
        for parts, split in tree.given.items():
            path = tree.root.joinpath(*parts)
            if path in lists and path not in sources:
                statement.add(split, self.listed(path, split), f'--{split} {"/".join(parts)}')
        return statement

    def from_files(self) -> list[Statement]:
        """The most explicit first."""
        found = [self._from_descriptions(), self._from_lists(), self._from_label_files()]
        found = [each for each in (*found, self._from_folders()) if each.splits]
        return found or [each for each in [self._from_image_names()] if each.splits]

    def _from_descriptions(self) -> Statement:
        statement = Statement(is_complete=True)
        for path, content in descriptions(self.tree):
            for key, value in content.items():
                if not (named := split_name(key)) or named.rest:
                    continue
                for each in filter(None, value if isinstance(value, list) else [value]):
                    target = self._locate(path, str(content.get('path') or ''), str(each).strip())
                    images = target and self._named_by(target, named.split)
                    statement.add(named.split, images or (), self.tree.name(path))
        return statement

    def _locate(self, description: Path, base: str, stated: str) -> Path | None:
        """The longest end of a stated path that exists here. Its start is another machine's."""
        parts = PurePosixPath(base.replace('\\', '/'), stated.replace('\\', '/')).parts
        parts = tuple(each for each in parts if each not in ('/', '..'))
        # A `valid/images` that is not here does not mean `images`.
        named = [at for at, each in enumerate(parts[-2:], len(parts[:-2])) if split_name(each)]
        for start in range(named[-1] + 1 if named else len(parts)):
            for folder in (description.parent, self.tree.root):
                if (path := folder.joinpath(*parts[start:])).exists():
                    return path
        return None

    def _named_by(self, path: Path, split: str) -> list[Path]:
        if path.is_dir():
            return [each for each in self.images if each.parts[: len(path.parts)] == path.parts]
        return self.listed(path, split) if path.suffix.lower() in LIST_SUFFIXES else []

    def _from_lists(self) -> Statement:
        statement, by_split = Statement(is_complete=True), defaultdict(list)
        for path, split in self.list_files():
            if images := self.listed(path, split):
                by_split[split].append((path, images))
        for split, lists in by_split.items():
            parts = [each for each in lists if not _is_trainval(each[0])]
            for path, images in parts or lists:
                earlier = statement.splits[split].keys()
                if earlier & set(images) and earlier != set(images):
                    self.annotations.questions.append(
                        f'{abbreviate([each for each, _ in lists])} list one split in different '
                        f'ways. {SPLIT_FLAGS}'
                    )
                statement.add(split, images, self.tree.name(path))
            if not parts:  # the list holds the validation images too
                for _, images in by_split.get('val', ()):
                    for image in images:
                        statement.splits[split].pop(image, None)
        return statement

    def list_files(self) -> list[tuple[Path, str]]:
        sources = {item.source for item in self.annotations.items}
        files = [each for each in self.tree.ending(*LIST_SUFFIXES) if each not in sources]
        named = [(path, name) for path in files if (name := split_name(path.stem))]
        named = [each for each in named if each[0].parent.name == self.list_folder] or named
        # VOC has a `cat_train.txt` for each class, beside `train.txt`.
        plain = {name.split for _, name in named if not name.rest}
        return [(path, n.split) for path, n in named if not n.rest or n.split not in plain]

    def listed(self, path: Path, split: str) -> list[Path]:
        self._index = self._index or ImageIndex(self.tree, self.images)
        found, missing = [], []
        for number, line in enumerate(read_lines(path)):
            images = (
                self._index.find_name(name, path, split, strict=False) for name in _readings(line)
            )
            if image := next(filter(None, images), None):
                found.append(image)
            elif number or path.suffix.lower() != '.csv':
                missing.append(f'{line} or its labels ({path.name})')
        if not found:
            self.annotations.findings[ORPHANS] += [path.name] * bool(missing)
        elif split != 'test':  # whose labels are often withheld
            own = split_name(path.stem)  # `valid = train.txt` holds nothing out
            side = 'train' if own and own.split == 'train' else split
            for text in missing:
                if self.annotations.faulty.get(text) != side:
                    self.annotations.add_faulty(MISSING, text, side)
        return found

    def _from_label_files(self) -> Statement:
        statement = Statement()
        for item in self.annotations.items:
            if item.stated and item.source:
                statement.add(item.stated, [item.image], self.tree.name(item.source))
        return statement

    def _from_folders(self) -> Statement:
        statement, tree, known = Statement(), self.tree, self.annotations.split_folders
        for item in self.annotations.items:
            folders = tree.parts(item.image)[:-1]
            if known is not None:
                starts = (folders[:length] for length in range(1, len(folders) + 1))
                parts: Parts = next((each for each in starts if each in known), ())
                split = known.get(parts)
            else:
                if folders and any(each.name == folders[-1] for each in item.instances):
                    folders = folders[:-1]  # a class's own
                split, parts = split_folder(folders)
                if not split and item.source:
                    split, parts = split_folder(tree.parts(item.source)[:-1])
            if split:
                statement.add(split, [item.image], f'{"/".join(parts)}/')
        return statement

    def _from_image_names(self) -> Statement:
        statement = Statement()
        for item in self.annotations.items:
            name = item.image.stem.partition('.rf.')[0]
            own = {folded(each.name) for each in item.instances}
            if (named := split_name(name)) and not any(map(split_name, own)):
                statement.add(named.split, [item.image], "the images' names")
        held_out = sum(len(each) for split, each in statement.splits.items() if split != 'train')
        both = 'train' in statement.splits and held_out
        some = MIN_NAMED * len(self.images) <= held_out <= len(self.images) / 2
        return statement if both or some else Statement()


def _is_trainval(path: Path) -> bool:
    return 'val' in path.stem.lower() and 'train' in path.stem.lower()


def _readings(line: str) -> Iterator[str]:
    """A line may go on with a class or a mask."""
    yield line
    yield line.rsplit(maxsplit=1)[0]
    yield re.split(r'[\s,;]', line)[0].strip('"')
