"""Migrates, once, a config that names no split record. Its checkpoints have a fifth of their own.

Such a config held out a fifth by a hash of the paths, unless it saw a validation split by the rules
below. They must not change.
"""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from platformdirs import user_data_path

from ..formats.file_tree import RECORD, FileTree
from ..formats.image_index import folded
from ..formats.records import Sample
from ..images import IMAGE_SUFFIXES
from .check import Checked
from .detect import Labels
from .split_record import Entry, SplitRecord, SplitSource, sketch
from .split_sources import SplitSources

FORMATS = ('coco', 'voc', 'masks', 'folders')
WORD = re.compile(
    r'(?<![a-z])(train|val|test)(?:ing|id|idation)?(?:annot|labels?|masks?|images?|set)?(?![a-z])'
)


def record_path(root: Path, format: str, labels: Sequence[str] | None) -> Path:
    """Return a place in the user's data folder, where a config and its checkpoints all find it."""
    key = hashlib.sha256(repr((str(root.resolve()), format, list(labels or ()))).encode())
    return user_data_path('lct_mm') / f'{key.hexdigest()[:16]}{RECORD}'


def migrate(
    labels: Labels,
    checked: Checked,
    sources: SplitSources,
    chosen: list[SplitSource],
    record: SplitRecord,
) -> tuple[SplitRecord, list[SplitSource]]:
    """Return a record that has the fifth, and sources under which it is the validation split."""
    if not record.entries and (fifth := _held_out_fifth(labels, sources, chosen)):
        entries = {
            image.digest: Entry(
                'val' if path in fifth else 'train', sketch(image), sources.files.name(path)
            )
            for path, image in checked.images.items()
        }
        record = SplitRecord(entries)
    has_fifth = any(entry.split == 'val' for entry in record.entries.values())
    if not (has_fifth and any(source.split != 'train' for source in chosen)):
        return record, chosen
    # The user's own validation images were trained on, so they neither train nor score.
    others = [s._replace(split='unused') if s.split == 'val' else s for s in chosen]
    return record, [*others, SplitSource('val', 'record', '.', 'val')]


def _held_out_fifth(labels: Labels, sources: SplitSources, chosen: list[SplitSource]) -> set[Path]:
    files, format = sources.files, labels.format
    samples = [s for s in labels.samples if s.image.suffix.lower() in IMAGE_SUFFIXES]
    splits = (
        _folder_splits(samples, files) if format == 'folders' else _splits(samples, files, format)
    )
    lists = [
        s
        for s in chosen
        if re.fullmatch(rf'({WORD.pattern}|trainval)\.txt', Path(s.path).name.lower())
    ]
    if format != 'folders' and not any(splits.values()):
        rest = 'unused' if any(source.split == 'train' for source in lists) else None
        in_order = sorted(lists, key=lambda source: source.split != 'train')
        listed = {image: source.split for source in in_order for image in sources.members(source)}
        splits = {image: listed.get(image, rest) for image in splits}
    if format not in FORMATS or 'val' in splits.values():
        return set()
    strata: dict[str | None, dict[bytes, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for sample in (sample for sample in samples if splits[sample.image] in ('train', None)):
        photo = os.fsencode(folded(files.name(sample.image)).partition('.rf.')[0])
        stratum = sample.instances[0].name if format == 'folders' else None
        strata[stratum][hashlib.sha256(photo).digest()].append(sample.image)
    return {
        image
        for photos in strata.values()
        for key in sorted(photos)[: min(max(1, round(0.2 * len(photos))), len(photos) - 1)]
        for image in photos[key]
    }


def _splits(samples: list[Sample], files: FileTree, format: str) -> dict[Path, str | None]:
    def split_of(path: Path) -> str | None:
        *folders, name = (part.lower() for part in files.parts(path))
        telling = [folder for folder in folders if WORD.fullmatch(folder.rstrip('0123456789'))]
        words = WORD.findall('/'.join([*(telling or folders), name if format == 'coco' else '']))
        return words[-1] if words else None

    return {
        sample.image: split_of(sample.source or sample.image)
        or (None if format == 'coco' else split_of(sample.image))
        for sample in samples
    }


def _folder_splits(samples: list[Sample], files: FileTree) -> dict[Path, str | None]:
    tops = {parts[0] for sample in samples if len(parts := files.parts(sample.image)) > 2}
    find = WORD.search if all(WORD.search(top.lower()) for top in tops) else WORD.fullmatch
    named = {top: match[1] for top in tops if (match := find(top.lower()))}
    return {
        s.image: named.get(files.parts(s.image)[0], 'unused') if named else None for s in samples
    }
