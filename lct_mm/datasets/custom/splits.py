"""Which images train and which validate."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ...errors import InputError, abbreviate
from ..formats.annotations import LEAKED, MISSING, TEST, UNLABELLED, Annotations, Sample
from ..formats.file_tree import SPLIT_WORD, FileTree, ImageIndex, folded, read_lines

VAL_FRACTION = 0.2
#: Roboflow's augmented copies of a photo have the same name up to here.
COPY_MARK = '.rf.'


def settle(annotations: Annotations, tree: FileTree, list_folder: str | None) -> None:
    """Leave only 'train' and 'val' items, with no training image in another split."""
    if list_folder and not any(item.split for item in annotations.items):
        _follow_lists(annotations, tree, _lists(tree, list_folder))
    for item in annotations.items:
        item.split = item.split or 'train'
    if not annotations.of('val'):
        _hold_out(annotations, tree)
    _drop_leaks(annotations)
    annotations.findings[TEST] += [item.image.name for item in annotations.of('test')]
    annotations.items = [item for item in annotations.items if item.split != 'test']


def _lists(tree: FileTree, list_folder: str) -> dict[str, Path]:
    """Files such as train.txt, by split. Of VOC's several sets, those in ``list_folder``."""
    splits = {
        path: match[1] if match else 'trainval'
        for path in tree.ending('.txt')
        if (match := SPLIT_WORD.fullmatch(path.stem.lower())) or path.stem.lower() == 'trainval'
    }
    found: dict[str, Path] = {}
    for path in [each for each in splits if each.parent.name == list_folder] or splits:
        if (other := found.setdefault(splits[path], path)) != path:
            raise InputError(
                f'{abbreviate([other, path])} list the same split. Keep one under --data.'
            )
    return found


def _follow_lists(annotations: Annotations, tree: FileTree, lists: dict[str, Path]) -> None:
    if not lists:
        return
    items = {item.image: item for item in annotations.items}
    index = ImageIndex(tree, items)

    def images(split: str) -> Iterator[Path]:
        for line in read_lines(lists[split]) if split in lists else ():
            readings = (line, line.split()[0])
            names = (name for each in readings for name in ((each, ''), os.path.splitext(each)))  # noqa: PTH122
            if image := next(filter(None, (index.find(*n, lists[split]) for n in names)), None):
                yield image
            elif split != 'test':  # whose labels are often withheld
                annotations.findings[MISSING].append(f'{line} or its labels ({lists[split].name})')

    listed = {split: dict.fromkeys(images(split)) for split in ('train', 'val', 'test')}
    if 'train' not in lists:
        listed['train'] = {each: None for each in images('trainval') if each not in listed['val']}
    rest = [item for each, item in items.items() if not any(each in s for s in listed.values())]
    if listed['train']:
        annotations.findings[UNLABELLED] += [item.image.name for item in rest]
        rest = []
    annotations.items = [replace(items[each], split=s) for s in listed for each in listed[s]] + rest


def _hold_out(annotations: Annotations, tree: FileTree) -> None:
    """Take a share of each class by a hash of the names, so that it is the same on any machine."""
    strata: dict[str | None, dict[bytes, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for item in annotations.of('train'):
        whole = item.instances and item.instances[0].box is None
        photo = folded('/'.join(tree.parts(item.image))).partition(COPY_MARK)[0]
        strata[item.instances[0].name if whole else None][_digest(os.fsencode(photo))].append(item)
    for photos in strata.values():
        count = min(max(1, round(VAL_FRACTION * len(photos))), len(photos) - 1)
        for item in (copy for key in sorted(photos)[:count] for copy in photos[key]):
            item.split = 'val'
    annotations.split_is_ours = True


def _drop_leaks(annotations: Annotations) -> None:
    """Compare contents, since a copy may have another name. Only equal lengths need reading."""
    held_out: dict[int, list[Path]] = defaultdict(list)
    for item in annotations.of('val') + annotations.of('test'):
        held_out[item.image.stat().st_size].append(item.image)
    digests: dict[int, set[bytes]] = {}
    kept = []
    for item in annotations.items:
        if item.split == 'train' and (length := item.image.stat().st_size) in held_out:
            if length not in digests:
                digests[length] = {_digest(each.read_bytes()) for each in held_out[length]}
            if _digest(item.image.read_bytes()) in digests[length]:
                annotations.findings[LEAKED].append(item.image.name)
                continue
        kept.append(item)
    annotations.items = kept


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
