"""One folder of images for each class, with or without folders for the splits."""

import os
from collections import defaultdict

from ...errors import abbreviate
from .annotations import Annotations, Instance, Sample, class_name
from .file_tree import FileTree, Parts
from .split_names import split_name

AS_CLASSES = 'If they are classes, pass `--train .`'


def read(tree: FileTree) -> Annotations:
    annotations = Annotations()
    folders = {tree.parts(image)[:-1] for image in tree.images}
    children: dict[Parts, set[str]] = defaultdict(set)
    for folder in folders:
        for depth, name in enumerate(folder):
            children[folder[:depth]].add(name)
    splits = {} if () in tree.given else _split_folders(dict(children), (), annotations)
    annotations.split_folders = splits
    if 'train' in tree.given.values():
        annotations.questions.clear()
    # What a folder beside the splits holds is not known, but its name is no class.
    parents = {folder[:-1] for folder, split in splits.items() if split == 'train'}
    beside = {(*parent, name) for parent in parents for name in children[parent]}
    no_classes = {*splits, *beside, *tree.given}
    inside = {
        folder: [name for at, name in enumerate(folder, 1) if folder[:at] not in no_classes]
        for folder in folders
    }
    # Folders that all images share, such as an archive's own, are no classes either.
    shared = len(os.path.commonprefix([each for each in inside.values() if each]))  # noqa: RUF071
    for image in tree.images:
        if names := inside[tree.parts(image)[:-1]][shared:]:
            annotations.items.append(Sample(image, instances=[Instance(class_name(names[0]))]))
    if len({item.instances[0].name for item in annotations.items}) < 2:
        annotations.items = []
        annotations.questions = [
            f'{tree.root} has splits with no class folders inside. Sort their images by class.'
            if splits and not shared
            else f'{tree.root} has fewer than two class folders, and no table of classes. Point '
            '--data at the folder that holds one folder for each class.'
        ]
    annotations.add_unlabelled(tree.images)
    return annotations


def _split_folders(
    children: dict[Parts, set[str]], parent: Parts, annotations: Annotations, inside: bool = False
) -> dict[Parts, str]:
    """The folders under ``parent`` that are splits. A class may be called "train" too."""
    names = sorted(children.get(parent, ()))
    named = {name: found for name in names if (found := split_name(name))}
    plain = [name for name in named if not named[name].rest]
    nested = [name for name in named if (*parent, name) in children]
    kinds = {each.split for each in named.values()}
    if inside:  # as in seg_train/seg_train
        are_splits = len(names) == len(nested) == 1
    else:
        alike = len(named) == len(names) and len({each.rest for each in named.values()}) == 1
        are_splits = bool(set(plain) & set(nested)) or (alike and len(kinds) > 1)
        paired = len(nested) > 1 and 'train' in kinds and len(kinds) > 1
        are_splits |= paired and len({named[name].rest for name in nested}) == 1
        # Without a training split, a `test` is one for sure only if it repeats its siblings.
        within = set().union(*(children[(*parent, name)] for name in nested))
        sure = are_splits and ('train' in kinds or alike or within <= set(names))
        if not sure and (paired or any(named[name].split != 'train' for name in plain)):
            annotations.questions.append(
                f'The folders {abbreviate(["/".join((*parent, n)) for n in named])} may be splits. '
                f'If so, name them with --train, --val, --test or --skip. {AS_CLASSES}'
            )
    splits = {(*parent, name): named[name].split for name in named} if are_splits else {}
    for name in names:
        if (folder := (*parent, name)) in splits or not inside:
            splits |= _split_folders(children, folder, annotations, folder in splits)
    return splits
