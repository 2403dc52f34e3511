"""One folder of images for each class, with or without folders for the splits above them."""

from ...errors import InputError
from .annotations import UNLABELLED, Annotations, Instance, Sample, class_name
from .file_tree import SPLIT_WORD, FileTree


def read(tree: FileTree) -> Annotations:
    annotations = Annotations()
    paths = [(image, tree.parts(image)) for image in tree.images]
    # A class may be called "train" too, but then it has no folders inside.
    tops = {parts[0] for _, parts in paths if len(parts) > 2}
    loosely = all(SPLIT_WORD.search(top.lower()) for top in tops)  # such as `training_set`
    find = SPLIT_WORD.search if loosely else SPLIT_WORD.fullmatch
    splits = {top: match[1] for top in tops if (match := find(top.lower()))}
    for image, parts in paths:
        inside = parts[1:] if splits else parts
        if len(inside) < 2 or (splits and parts[0] not in splits):
            annotations.findings[UNLABELLED].append('/'.join(parts))
        else:
            instances = [Instance(class_name(inside[0]))]
            annotations.items.append(Sample(image, splits.get(parts[0]), instances=instances))
    if len(names := {item.instances[0].name for item in annotations.items}) == 1:
        raise InputError(
            f'{tree.root} has only the class folder {names.pop()}. '
            'Point --data at the folder that holds one folder for each class.'
        )
    if names and all(SPLIT_WORD.fullmatch(name.lower()) for name in names):
        raise InputError(
            f'{tree.root} has splits with no class folders inside. Sort their images by class.'
        )
    return annotations
