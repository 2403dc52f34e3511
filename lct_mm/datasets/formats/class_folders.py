"""One folder of images for each class, with or without folders for the splits."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ...common.errors import InputError, abbreviate
from . import class_table
from .file_tree import FileTree
from .mask_folders import MASK_ENDING
from .options import ReadOptions
from .records import Instance, Reading, Sample, class_name
from .split_names import split_folders, split_name

Parts = tuple[str, ...]

#: Names that tell of the parts of a project, and hardly of classes.
NO_CLASS = re.compile(
    r'(data_?sets?|data|images?|imgs?|masks?|labels?|annotations?|examples?|samples?|docs?|src'
    r'|assets|results?|outputs?|figures?|screenshots?)'
)


def read(files: FileTree, options: ReadOptions) -> Reading:
    children: dict[Parts, set[str]] = defaultdict(set)
    for folder in {files.parts(image)[:-1] for image in files.images}:
        for depth, name in enumerate(folder):
            children[folder[:depth]].add(name)
    given = {Path(path).parts for paths in (options.splits or {}).values() for path in paths}
    parents = files.recorded or set(_class_parents((), dict(children), given))
    samples, class_folders = [], set()
    for image in files.images:
        folders = files.parts(image)[:-1]
        depth = max((n for n in range(len(folders) + 1) if folders[:n] in parents), default=-1)
        if 0 <= depth < len(folders) and folders[: depth + 1] not in given:
            label = (Instance(class_name(folders[depth])),)
            samples.append(Sample(image, files.root.joinpath(*folders[:depth]), label))
            class_folders.add(folders[: depth + 1])
    if len({folder[-1] for folder in class_folders}) < 2 and not options.classes:
        return
    doubts = _doubts(files, samples, sorted(class_folders), children)
    doubt = None if options.format or () in given else next(doubts, None)
    # Beside a table of classes, the question is which of the two to read.
    if doubt and not any(isinstance(entry, Sample) for entry in class_table.read(files, options)):
        raise InputError(
            f'{doubt}. If that is right, pass --format folders. If not, correct --data or '
            'use --skip.'
        )
    yield from samples


def _class_parents(
    parent: Parts, children: dict[Parts, set[str]], given: set[Parts]
) -> Iterator[Parts]:
    """Yield the folders whose subfolders are classes. A class may be called `train` too."""
    folders = [(*parent, name) for name in sorted(children.get(parent, ()))]
    nested = [folder for folder in folders if folder in children]
    named = {} if () in given else split_folders(folders)
    splits = [folder for folder in folders if folder in named or folder in given]
    others = {folder[-1] for folder in folders if folder not in splits}
    if len(folders) == len(nested) == 1:  # an archive's own folder
        yield from _class_parents(folders[0], children, given)
    elif splits and (
        not others
        or len(splits) > 1
        or given & set(splits)
        or _is_train(splits[0], named, children)
    ):
        yield from (found for folder in nested for found in _class_parents(folder, children, given))
    elif splits and splits[0] in nested and children[splits[0]] <= others:
        yield from (parent, splits[0])  # a `test` folder that repeats the classes beside it
    elif splits and named[splits[0]] != 'train':
        raise InputError(
            f'The folder {"/".join(splits[0])} may be a split. If so, name it with --val, --test '
            'or --skip. If it is a class, pass `--train .`'
        )
    else:
        yield parent


def _is_train(folder: Parts, named: dict[Parts, str], children: dict[Parts, set[str]]) -> bool:
    return named[folder] == 'train' and folder in children


def _doubts(
    files: FileTree, samples: list[Sample], folders: list[Parts], children: dict[Parts, set[str]]
) -> Iterator[str]:
    """Yield each sign that the folders are not classes, or their files not all photos."""
    for folder in folders:
        inner = sorted(name for name in children.get(folder, ()) if not split_name(name))
        if len(inner) > 1 or NO_CLASS.fullmatch(folder[-1].lower()):
            holds = f', though it holds the folders {abbreviate(inner)}' if len(inner) > 1 else ''
            yield f'{"/".join(folder)} would be a class{holds}'
    by_stem: dict[Path, list[Path]] = defaultdict(list)
    for image in (sample.image for sample in samples):
        by_stem[image.with_suffix('')].append(image)
        stem, is_mask = MASK_ENDING.subn('', image.stem)
        if is_mask and stem.casefold() in files.index.by_stem:
            yield f'{image} looks like a mask, and would be a photo to classify'
    pairs = [paths for paths in by_stem.values() if len(paths) > 1]
    if 2 * len(pairs) > len(by_stem):
        yield f'{pairs[0][0]} and {pairs[0][1].name} would both be photos, though one may be a mask'
