"""The split of a config that names no record. Its checkpoints were trained beside this fifth."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from platformdirs import user_data_path

from ..formats.annotations import Sample
from ..formats.file_tree import FileTree, folded
from ..images import IMAGE_SUFFIXES
from .fingerprints import Fingerprint
from .split_file import SUFFIX, SplitFile
from .stated_splits import StatedSplits
from .statements import Statements

FORMATS = ('coco', 'voc', 'masks', 'folders')
WORD = re.compile(
    r'(?<![a-z])(train|val|test)(?:ing|id|idation)?(?:annot|labels?|masks?|images?|set)?(?![a-z])'
)


def record_path(root: Path, format: str, labels: Sequence[str] | None) -> Path:
    """In the user's own folder, where a config, its run and a checkpoint alone all find it."""
    key = hashlib.sha256(repr((str(root.resolve()), format, list(labels or ()))).encode())
    return user_data_path('lct_mm') / f'{key.hexdigest()[:16]}{SUFFIX}'


def held_out_fifth(statements: Statements, format: str) -> set[Path]:
    """What format 1 held out by a hash of the paths. Nothing, where it saw a validation split."""
    tree = statements.tree
    items = [i for i in statements.annotations.items if i.image.suffix.lower() in IMAGE_SUFFIXES]
    splits = _folder_splits(items, tree) if format == 'folders' else _splits(items, tree, format)
    if format != 'folders' and not any(splits.values()):
        splits = _listed_splits(splits, statements)
    if format not in FORMATS or 'val' in splits.values():
        return set()
    strata: dict[str | None, dict[bytes, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for item in items:
        if splits[item.image] in ('train', None):
            photo = os.fsencode(folded(tree.name(item.image)).partition('.rf.')[0])
            stratum = item.instances[0].name if format == 'folders' else None
            strata[stratum][hashlib.sha256(photo).digest()].append(item.image)
    return {
        image
        for photos in strata.values()
        for key in sorted(photos)[: min(max(1, round(0.2 * len(photos))), len(photos) - 1)]
        for image in photos[key]
    }


def keep_fifth(
    fifth: set[Path], stated: StatedSplits, images: Mapping[Path, Fingerprint], record: SplitFile
) -> None:
    """Record the fifth, if it is given, and make a recorded one the validation split.

    The user's own validation images outside it were trained on, so they neither train nor score.
    """
    for image, fingerprint in images.items() if fifth else ():
        record.set(fingerprint, 'val' if image in fifth else 'train')
    sides = record.sides({each.digest: each for each in images.values()})
    if 'val' in sides.values():
        own = stated.splits['val']
        stated.free += [i for i, each in images.items() if sides.get(each.digest) == 'val']
        stated.unused, stated.splits['val'] = list(own), {}


def _splits(items: list[Sample], tree: FileTree, format: str) -> dict[Path, str | None]:
    def split_of(path: Path) -> str | None:
        *folders, name = (part.lower() for part in tree.parts(path))
        telling = [each for each in folders if WORD.fullmatch(each.rstrip('0123456789'))]
        words = WORD.findall('/'.join([*(telling or folders), name if format == 'coco' else '']))
        return words[-1] if words else None

    return {
        item.image: split_of(item.source or item.image)
        or (None if format == 'coco' else split_of(item.image))
        for item in items
    }


def _folder_splits(items: list[Sample], tree: FileTree) -> dict[Path, str | None]:
    tops = {parts[0] for item in items if len(parts := tree.parts(item.image)) > 2}
    find = WORD.search if all(WORD.search(top.lower()) for top in tops) else WORD.fullmatch
    named = {top: match[1] for top in tops if (match := find(top.lower()))}
    return {i.image: named.get(tree.parts(i.image)[0], 'unused') if named else None for i in items}


def _listed_splits(
    splits: dict[Path, str | None], statements: Statements
) -> dict[Path, str | None]:
    lists = {path.stem.lower(): path for path, _ in statements.list_files()}
    known = {m[1]: path for stem, path in lists.items() if (m := WORD.fullmatch(stem))}
    if 'trainval' in lists:
        known.setdefault('train', lists['trainval'])
    listed = {
        image: split
        for split in ('train', 'test', 'val')
        for image in (statements.listed(known[split], split) if split in known else ())
    }
    return {each: listed.get(each, 'unused' if 'train' in known else None) for each in splits}
