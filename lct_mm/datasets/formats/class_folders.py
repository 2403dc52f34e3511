"""Reads one folder of images for each class, with or without folders for the splits."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ...common.errors import InputError, abbreviate
from . import class_table
from .file_tree import FileTree
from .mask_folders import MASK_ENDING
from .options import ReadOptions
from .records import Instance, LabelRecords, Sample, normalize_class_name
from .split_names import split_folders, split_name

#: The parts of a path, relative to the dataset's folder.
Parts = tuple[str, ...]

#: Folder names that are usual in a project, and unlikely to be class names.
UNLIKELY_CLASS_NAME = re.compile(
    r'(data_?sets?|data|images?|imgs?|masks?|labels?|annotations?|examples?|samples?|docs?|src'
    r'|assets|results?|outputs?|figures?|screenshots?)'
)


def read(files: FileTree, options: ReadOptions) -> LabelRecords:
    """Yield a sample for each image in a class folder, with the folder's name as its class.

    Nothing is yielded for fewer than two classes, unless the options name the classes. If the
    folders may not be classes at all, an ``InputError`` asks the user to confirm the format.
    """
    subfolders: dict[Parts, set[str]] = defaultdict(set)
    for folder in {files.parts(image)[:-1] for image in files.images}:
        for depth, name in enumerate(folder):
            subfolders[folder[:depth]].add(name)
    flag_paths = {Path(path).parts for paths in (options.splits or {}).values() for path in paths}
    parents = files.recorded or set(_find_class_parents((), dict(subfolders), flag_paths))
    samples = []
    class_folders = set()
    for image in files.images:
        folders = files.parts(image)[:-1]
        depth = max(
            (length for length in range(len(folders) + 1) if folders[:length] in parents),
            default=-1,
        )
        if 0 <= depth < len(folders) and folders[: depth + 1] not in flag_paths:
            label = (Instance(normalize_class_name(folders[depth])),)
            samples.append(Sample(image, files.root.joinpath(*folders[:depth]), label))
            class_folders.add(folders[: depth + 1])
    if len({folder[-1] for folder in class_folders}) < 2 and not options.classes:
        return
    doubts = _layout_doubts(files, samples, sorted(class_folders), subfolders)
    doubt = None if options.format or () in flag_paths else next(doubts, None)
    # If a table of classes exists too, the caller asks which of the two formats to read.
    if doubt and not any(isinstance(entry, Sample) for entry in class_table.read(files, options)):
        raise InputError(
            f'{doubt}. If that is right, pass --format folders. If not, correct --data or '
            'use --skip.'
        )
    yield from samples


def _find_class_parents(
    parent: Parts, subfolders: dict[Parts, set[str]], flag_paths: set[Parts]
) -> Iterator[Parts]:
    """Yield the folders, at or below ``parent``, whose subfolders are the classes.

    The search descends through split folders and through a single wrapping folder. A class may
    itself be called `train`, so a folder's name alone does not make it a split.

    Args:
        parent: The folder to start from.
        subfolders: The names of each folder's subfolders that contain images.
        flag_paths: The paths that the user gave to ``--train``, ``--val``, ``--test`` or
            ``--skip``.
    """
    folders = [(*parent, name) for name in sorted(subfolders.get(parent, ()))]
    nested = [folder for folder in folders if folder in subfolders]
    split_of_folder = {} if () in flag_paths else split_folders(folders)
    splits = [folder for folder in folders if folder in split_of_folder or folder in flag_paths]
    other_names = {folder[-1] for folder in folders if folder not in splits}
    if len(folders) == len(nested) == 1:  # An unpacked archive often adds one wrapping folder.
        yield from _find_class_parents(folders[0], subfolders, flag_paths)
    elif splits and (
        not other_names
        or len(splits) > 1
        or flag_paths & set(splits)
        or _is_training_folder(splits[0], split_of_folder, subfolders)
    ):
        for folder in nested:
            yield from _find_class_parents(folder, subfolders, flag_paths)
    elif splits and splits[0] in nested and subfolders[splits[0]] <= other_names:
        # A folder such as `test` lies beside the class folders and repeats their names.
        yield parent
        yield splits[0]
    elif splits and split_of_folder[splits[0]] != 'train':
        raise InputError(
            f'The folder {"/".join(splits[0])} may be a split. If so, name it with --val, --test '
            'or --skip. If it is a class, pass `--train .`'
        )
    else:
        yield parent


def _is_training_folder(
    folder: Parts, split_of_folder: dict[Parts, str], subfolders: dict[Parts, set[str]]
) -> bool:
    """Return True if a split folder is named as the training split and has subfolders."""
    return split_of_folder[folder] == 'train' and folder in subfolders


def _layout_doubts(
    files: FileTree, samples: list[Sample], folders: list[Parts], subfolders: dict[Parts, set[str]]
) -> Iterator[str]:
    """Yield a sentence for each sign that the folders are not classes, or that they hold masks."""
    for folder in folders:
        inner = sorted(name for name in subfolders.get(folder, ()) if not split_name(name))
        if len(inner) > 1 or UNLIKELY_CLASS_NAME.fullmatch(folder[-1].lower()):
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
