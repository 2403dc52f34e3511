"""Finds the format of a dataset's labels, and reads them."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...common.errors import InputError
from ...tasks import CLASSIFICATION, DETECTION, SEGMENTATION, Task
from ..decoding import frames, open_image
from ..formats import FORMATS, SEARCH_ORDER
from ..formats.cityscapes import LABEL_FILE
from ..formats.file_tree import FileTree
from ..formats.findings import Finding, Kind
from ..formats.options import ReadOptions
from ..formats.records import ClassList, Sample
from ..formats.split_names import split_name

#: Two exports of one box differ by no more pixels than this.
BOX_TOLERANCE = 2.5


class Labels(NamedTuple):
    """What a dataset's label files say, before any image is opened."""

    format: str
    samples: Sequence[Sample]
    class_lists: Sequence[ClassList]
    findings: Sequence[Finding]

    @property
    def is_numbered(self) -> bool:
        return any(listed.is_numbered for listed in self.class_lists)


def detect(files: FileTree, task: Task, options: ReadOptions) -> Labels:
    """Read the labels in the format that the options name, or in the one that the files have."""
    groups = [(options.format,)] if options.format else SEARCH_ORDER[task]
    tried: list[Labels] = []
    for group in groups:
        tried += (found := [_read(name, files, options) for name in group])
        if found := [labels for labels in found if _suits(labels, task)]:
            return _most_complete(found, files)
    if any(labels.samples for labels in tried):
        raise InputError(f'{files.root} has only boxes. Export polygons or masks.')
    for missing in (f for labels in tried for f in labels.findings if f.kind is Kind.MISSING):
        raise InputError(
            f'No labelled image is in {files.root}: {missing} is missing. Check --data.'
        )
    wanted = ', '.join(FORMATS[labels.format].description for labels in tried)
    raise InputError(
        f'{files.root} has {len(files.images):,} images and no labels for this task, which takes '
        f'{wanted}. Check the folder and the config, or name the label files with --labels.'
    )


def label_sources(labels: Labels, files: FileTree) -> list[str]:
    """Return the files and folders that the labels came from, for ``new`` to record."""
    sources = {files.parts(sample.source) for sample in labels.samples if sample.source}
    if FORMATS[labels.format].has_many_files:
        sources = {parts[:-1] for parts in sources}
        # Several folders in one, such as labels/monday and labels/tuesday, may get another.
        shared = Counter(parts[:-1] for parts in sources if len(parts) > 1)
        sources = {parts[:-1] if shared[parts[:-1]] > 1 else parts for parts in sources}
    inside = (
        c.source for c in labels.class_lists if c.source and c.source.is_relative_to(files.root)
    )
    return sorted({'/'.join(parts) or '.' for parts in (*sources, *map(files.parts, inside))})


def _read(format: str, files: FileTree, options: ReadOptions) -> Labels:
    entries = list(FORMATS[format].read(files, options))
    samples = [entry for entry in entries if isinstance(entry, Sample)]
    findings = [entry for entry in entries if isinstance(entry, Finding)]
    _check_labelled_once(samples, files)
    # Other pictures of a labelled photo, such as its masks, are not named.
    used = {path.stem for sample in samples for path in (sample.image, sample.mask) if path}
    unused = [image for image in files.images if image.stem not in used or format == 'folders']
    unused = [image for image in unused if not LABEL_FILE.search(image.stem)]
    labelled = {sample.image for sample in samples}
    findings += [Finding(Kind.UNLABELLED, files.name(i)) for i in unused if i not in labelled]
    findings += [Finding(Kind.OTHER_FILE, files.name(path)) for path in files.passed_over]
    return Labels(format, samples, [e for e in entries if isinstance(e, ClassList)], findings)


def _check_labelled_once(samples: list[Sample], files: FileTree) -> None:
    """Only copies of a label file, and the files of two splits, may label one image."""

    def splits(sample: Sample) -> set[str | None]:
        names = map(split_name, files.parts(sample.source or sample.image))
        return {sample.split, *(name.split for name in names if name)} - {None}

    first: dict[Path, Sample] = {}
    for sample in samples:
        other = first.setdefault(sample.image, sample)
        if sample.instances == other.instances:
            continue
        if sample.source == other.source and sample.split == other.split:
            raise InputError(
                f'{sample.source} gives two sets of labels to {files.name(sample.image)}. Keep '
                'one, or restore the image that is missing.'
            )
        if not (splits(sample) and splits(other)) or splits(sample) == splits(other):
            raise InputError(
                f'{other.source} and {sample.source} both label {sample.image.name}. Choose with '
                "--labels, as in --labels 'annotations/instances_*', or leave one out with --skip."
            )


def _suits(labels: Labels, task: Task) -> bool:
    if task is SEGMENTATION and FORMATS[labels.format].task is DETECTION:
        return any(instance.outline for sample in labels.samples for instance in sample.instances)
    return bool(labels.samples)


def _most_complete(found: list[Labels], files: FileTree) -> Labels:
    """Return the reading with the most images, if each of the others only repeats a part of it."""
    best = max(found, key=lambda labels: sum(bool(s.instances or s.mask) for s in labels.samples))
    if not all(labels is best or _repeats(labels, best) for labels in found):
        kinds = ' and '.join(FORMATS[labels.format].description for labels in found)
        flags = ' or '.join(f'--format {labels.format}' for labels in found)
        raise InputError(f'{files.root} holds {kinds}, which differ. Choose with {flags}.')
    return best


def _repeats(part: Labels, whole: Labels) -> bool:
    """Return True if ``whole`` has the same objects in each image that ``part`` labels."""
    samples, pairs = {sample.image: sample for sample in whole.samples}, set()
    for sample in (sample for sample in part.samples if sample.instances or sample.mask):
        other = samples.get(sample.image)
        if not other or (len(sample.instances), sample.mask) != (len(other.instances), other.mask):
            return False
        theirs = _boxes(other, whole.format)
        for instance, box in zip(sample.instances, _boxes(sample, part.format), strict=True):
            distances = abs(theirs - box).max(axis=1, initial=0)
            near = {other.instances[at].name for at in np.flatnonzero(distances <= BOX_TOLERANCE)}
            if not near:
                return False
            pairs.add((instance.name, instance.name if instance.name in near else min(near)))
    # Class numbers, and a table beside class folders, may spell the classes in their own way.
    if part.is_numbered or whole.is_numbered or FORMATS[part.format].task is CLASSIFICATION:
        return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})
    return all(own == theirs for own, theirs in pairs)


def _boxes(sample: Sample, format: str) -> np.ndarray:
    boxes = np.array([instance.box for instance in sample.instances], float)
    if not FORMATS[format].is_relative:
        return boxes
    with open_image(sample.image) as image:
        return boxes * (frames(image)[0][::-1] * 2)
