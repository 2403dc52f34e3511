"""Which images train and which validate."""

import hashlib
from collections import defaultdict
from pathlib import Path, PureWindowsPath

from ...errors import InputError, a_few
from .listing import LEAKED, MISSING, TEST, UNLABELLED, Item, Listing
from .tree import Tree, folded, lines_of

VAL_SHARE = 0.2


def settle(listing: Listing, tree: Tree, list_folder: str | None) -> None:
    """Leave only 'train' and 'val' items, with no image in both."""
    if list_folder and not any(item.split for item in listing.items):
        _follow_lists(listing, tree, list_folder)
    listing.findings[TEST] += [item.image.name for item in listing.of('test')]
    listing.items = [item for item in listing.items if item.split != 'test']
    for item in listing.items:
        item.split = item.split or 'train'
    if not listing.of('val'):
        _hold_out(listing, tree)
    _drop_leaks(listing)


def _follow_lists(listing: Listing, tree: Tree, list_folder: str) -> None:
    """Apply train.txt and val.txt, as VOC has them in ``ImageSets/list_folder``."""
    by_stem = defaultdict(list)
    for item in listing.items:
        by_stem[folded(item.image.stem)].append(item)
    listed: list[Item] = []
    for split, names in (('train', ['train.txt']), ('val', ['val.txt', 'valid.txt'])):
        paths = tree.named(*names)
        paths = [each for each in paths if each.parent.name == list_folder] or paths
        if len(paths) > 1:
            raise InputError(f'{a_few(paths)} each list a {split} split. Keep one under --data.')
        for line in dict.fromkeys(lines_of(paths[0])) if paths else ():
            readings = (PureWindowsPath(each) for each in (line, line.split()[0]))
            stems = (folded(name) for each in readings for name in (each.name, each.stem))
            found = next(filter(None, map(by_stem.get, stems)), [])
            if len(found) > 1:
                images = a_few([item.image for item in found])
                raise InputError(f'{line} in {paths[0]} could mean {images}. Rename them.')
            if not found:
                listing.findings[MISSING].append(f'{line} or its labels ({paths[0].name})')
            listed += [Item(i.image, split, i.size, i.instances, i.mask) for i in found]
    taken = {item.image for item in listed}
    rest = [item for item in listing.items if item.image not in taken]
    if any(item.split == 'train' for item in listed):
        listing.findings[UNLABELLED] += [item.image.name for item in rest]
        rest = []
    listing.items = listed + rest


def _hold_out(listing: Listing, tree: Tree) -> None:
    """Take a share of each class by a hash of the names, so that it is the same on any machine."""
    strata = defaultdict(list)
    for item in listing.items:
        whole = item.instances and item.instances[0].box is None
        strata[item.instances[0].name if whole else None].append(item)
    for items in strata.values():
        items.sort(key=lambda item: _digest(folded('/'.join(tree.parts(item.image))).encode()))
        for item in items[: min(max(1, round(VAL_SHARE * len(items))), len(items) - 1)]:
            item.split = 'val'
    listing.split_is_ours = True


def _drop_leaks(listing: Listing) -> None:
    """Compare contents, since a copy may have another name. Only equal lengths need reading."""
    held_out: dict[int, list[Path]] = defaultdict(list)
    for item in listing.of('val'):
        held_out[item.image.stat().st_size].append(item.image)
    digests: dict[int, set[bytes]] = {}
    kept = []
    for item in listing.items:
        if item.split == 'train' and (length := item.image.stat().st_size) in held_out:
            if length not in digests:
                digests[length] = {_digest(each.read_bytes()) for each in held_out[length]}
            if _digest(item.image.read_bytes()) in digests[length]:
                listing.findings[LEAKED].append(item.image.name)
                continue
        kept.append(item)
    listing.items = kept


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
