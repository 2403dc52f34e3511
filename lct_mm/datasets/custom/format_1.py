"""Migrates the split of a format 1 config, which names no split record, to such a record.

A format 1 config held out a fifth of the images by a hash of their paths, unless it found a
validation split by the rules below. Its checkpoints were trained on the rest, so these rules must
not change.
"""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from platformdirs import user_data_path

from ..formats.file_tree import SPLIT_RECORD_SUFFIX, FileTree
from ..formats.image_index import fold_name
from ..formats.records import Sample
from ..images import IMAGE_SUFFIXES
from .check import CheckedSamples
from .detect import Labels
from .split_record import RecordedImage, SplitRecord, SplitSource, sketch
from .split_sources import SplitSources

#: The label formats that format 1 could read.
FORMATS = ('coco', 'voc', 'masks', 'folders')
#: The words by which format 1 recognised a split.
WORD = re.compile(
    r'(?<![a-z])(train|val|test)(?:ing|id|idation)?(?:annot|labels?|masks?|images?|set)?(?![a-z])'
)


def record_path(root: Path, format: str, labels: Sequence[str] | None) -> Path:
    """Return the path of the split record for a config that names none.

    It lies in the user's data folder, where the config and all its checkpoints find it.
    """
    key = hashlib.sha256(repr((str(root.resolve()), format, list(labels or ()))).encode())
    return user_data_path('lct_mm') / f'{key.hexdigest()[:16]}{SPLIT_RECORD_SUFFIX}'


def migrate(
    labels: Labels,
    checked: CheckedSamples,
    sources: SplitSources,
    chosen: list[SplitSource],
    record: SplitRecord,
) -> tuple[SplitRecord, list[SplitSource]]:
    """Return the record and the split sources that keep format 1's validation images.

    An empty record is filled with the fifth that format 1 held out. If the dataset also states
    held-out splits of its own, the record becomes the source of the validation split.
    """
    if not record.entries and (fifth := _held_out_fifth(labels, sources, chosen)):
        entries = {
            image.digest: RecordedImage(
                'val' if path in fifth else 'train', sketch(image), sources.files.name(path)
            )
            for path, image in checked.images.items()
        }
        record = SplitRecord(entries)
    has_fifth = any(entry.split == 'val' for entry in record.entries.values())
    if not (has_fifth and any(source.split != 'train' for source in chosen)):
        return record, chosen
    # Format 1 trained on the user's own validation images, so they are neither trained on nor
    # scored.
    migrated = [
        source._replace(split='unused') if source.split == 'val' else source for source in chosen
    ]
    return record, [*migrated, SplitSource('val', 'record', '.', 'val')]


def _held_out_fifth(labels: Labels, sources: SplitSources, chosen: list[SplitSource]) -> set[Path]:
    """Return the images that format 1 held out. The set is empty if it held out none."""
    files = sources.files
    format = labels.format
    samples = [sample for sample in labels.samples if sample.image.suffix.lower() in IMAGE_SUFFIXES]
    splits = (
        _folder_splits(samples, files)
        if format == 'folders'
        else _file_splits(samples, files, format)
    )
    lists = [
        source
        for source in chosen
        if re.fullmatch(rf'({WORD.pattern}|trainval)\.txt', Path(source.path).name.lower())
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
        photo = os.fsencode(fold_name(files.name(sample.image)).partition('.rf.')[0])
        stratum = sample.instances[0].name if format == 'folders' else None
        strata[stratum][hashlib.sha256(photo).digest()].append(sample.image)
    held_out = set()
    for photos in strata.values():
        count = min(max(1, round(0.2 * len(photos))), len(photos) - 1)
        for key in sorted(photos)[:count]:
            held_out.update(photos[key])
    return held_out


def _file_splits(samples: list[Sample], files: FileTree, format: str) -> dict[Path, str | None]:
    """Return each image's split as format 1 read it from the label's or image's path, or None."""

    def split_of(path: Path) -> str | None:
        *folders, name = (part.lower() for part in files.parts(path))
        split_folders = [
            folder for folder in folders if WORD.fullmatch(folder.rstrip('0123456789'))
        ]
        words = WORD.findall(
            '/'.join([*(split_folders or folders), name if format == 'coco' else ''])
        )
        return words[-1] if words else None

    return {
        sample.image: split_of(sample.source or sample.image)
        or (None if format == 'coco' else split_of(sample.image))
        for sample in samples
    }


def _folder_splits(samples: list[Sample], files: FileTree) -> dict[Path, str | None]:
    """Return each image's split as format 1 read it from the top folder of class folders."""
    top_folders = {parts[0] for sample in samples if len(parts := files.parts(sample.image)) > 2}
    find = WORD.search if all(WORD.search(top.lower()) for top in top_folders) else WORD.fullmatch
    named = {top: match[1] for top in top_folders if (match := find(top.lower()))}
    return {
        sample.image: named.get(files.parts(sample.image)[0], 'unused') if named else None
        for sample in samples
    }
