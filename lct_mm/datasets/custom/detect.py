"""Finds the format of a dataset's labels, and reads them."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...common.errors import InputError
from ..decoding import frames, open_image
from ..formats import FORMATS
from ..formats.cityscapes import LABEL_FILE
from ..formats.file_tree import FileTree
from ..formats.findings import Finding, FindingKind
from ..formats.options import ReadOptions
from ..formats.records import ClassList, Sample
from ..formats.split_names import split_name

if TYPE_CHECKING:
    from .task_rules import TaskRules

#: Two exports of the same box differ by at most this many pixels.
BOX_TOLERANCE = 2.5


class Labels(NamedTuple):
    """What a dataset's label files say, before any image is opened."""

    format: str
    samples: Sequence[Sample]
    class_lists: Sequence[ClassList]
    findings: Sequence[Finding]

    @property
    def is_numbered(self) -> bool:
        """Whether the files give the classes only as numbers, without names."""
        return any(listed.is_numbered for listed in self.class_lists)


def detect(files: FileTree, rules: 'TaskRules', options: ReadOptions) -> Labels:
    """Read the labels in the format that the options name, or else in the format that is found.

    Raises an ``InputError`` if there are no labels for the task, or if two formats disagree.
    """
    groups = [(options.format,)] if options.format else rules.search_order
    tried: list[Labels] = []
    for group in groups:
        readings = [_read_format(name, files, options) for name in group]
        tried += readings
        if usable := [labels for labels in readings if rules.can_learn_from(labels)]:
            return _choose_most_complete(usable, files, rules)
    if any(labels.samples for labels in tried):
        raise InputError(f'{files.root} has only boxes. Export polygons or masks.')
    findings = (finding for labels in tried for finding in labels.findings)
    if missing := [finding for finding in findings if finding.kind is FindingKind.MISSING]:
        raise InputError(
            f'No labelled image is in {files.root}: {missing[0]} is missing. Check --data.'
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
        # For sibling folders such as labels/monday and labels/tuesday, the parent is recorded, so
        # that a folder that is added later is read too.
        shared = Counter(parts[:-1] for parts in sources if len(parts) > 1)
        sources = {parts[:-1] if shared[parts[:-1]] > 1 else parts for parts in sources}
    for listed in labels.class_lists:
        if listed.source and listed.source.is_relative_to(files.root):
            sources.add(files.parts(listed.source))
    return sorted({'/'.join(parts) or '.' for parts in sources})


def _read_format(format: str, files: FileTree, options: ReadOptions) -> Labels:
    """Run one format's reader, and add findings for unlabelled images and unknown files."""
    entries = list(FORMATS[format].read(files, options))
    samples = [entry for entry in entries if isinstance(entry, Sample)]
    class_lists = [entry for entry in entries if isinstance(entry, ClassList)]
    findings = [entry for entry in entries if isinstance(entry, Finding)]
    _check_labelled_once(samples, files)
    # Other pictures of a labelled photo, such as its masks, are not reported as unlabelled.
    used = {path.stem for sample in samples for path in (sample.image, sample.mask) if path}
    unused = [image for image in files.images if image.stem not in used or format == 'folders']
    unused = [image for image in unused if not LABEL_FILE.search(image.stem)]
    labelled = {sample.image for sample in samples}
    findings += [
        Finding(FindingKind.UNLABELLED, files.name(image))
        for image in unused
        if image not in labelled
    ]
    findings += [Finding(FindingKind.OTHER_FILE, files.name(path)) for path in files.passed_over]
    return Labels(format, samples, class_lists, findings)


def _check_labelled_once(samples: list[Sample], files: FileTree) -> None:
    """Raise if an image has two different sets of labels, unless these belong to two splits."""

    def splits(sample: Sample) -> set[str | None]:
        """Return the splits that a sample's own field or the path of its label file names."""
        names = map(split_name, files.parts(sample.source or sample.image))
        return {sample.split, *(name.split for name in names if name)} - {None}

    first: dict[Path, Sample] = {}
    for sample in samples:
        earlier = first.setdefault(sample.image, sample)
        if sample.instances == earlier.instances:
            continue
        if sample.source == earlier.source and sample.split == earlier.split:
            raise InputError(
                f'{sample.source} gives two sets of labels to {files.name(sample.image)}. Keep '
                'one, or restore the image that is missing.'
            )
        if not (splits(sample) and splits(earlier)) or splits(sample) == splits(earlier):
            raise InputError(
                f'{earlier.source} and {sample.source} both label {sample.image.name}. Choose with '
                "--labels, as in --labels 'annotations/instances_*', or leave one out with --skip."
            )


def _choose_most_complete(found: list[Labels], files: FileTree, rules: 'TaskRules') -> Labels:
    """Return the format that labels the most images. Raise unless it contains all the others."""

    def labelled_images(labels: Labels) -> int:
        return sum(bool(sample.instances or sample.mask) for sample in labels.samples)

    best = max(found, key=labelled_images)
    if not all(labels is best or _is_contained_in(labels, best, rules) for labels in found):
        kinds = ' and '.join(FORMATS[labels.format].description for labels in found)
        flags = ' or '.join(f'--format {labels.format}' for labels in found)
        raise InputError(f'{files.root} holds {kinds}, which differ. Choose with {flags}.')
    return best


def _is_contained_in(part: Labels, whole: Labels, rules: 'TaskRules') -> bool:
    """Return True if ``whole`` has the same objects in each image that ``part`` labels."""
    whole_samples = {sample.image: sample for sample in whole.samples}
    name_pairs = set()
    for sample in part.samples:
        if not (sample.instances or sample.mask):
            continue
        match = whole_samples.get(sample.image)
        if not match or len(sample.instances) != len(match.instances) or sample.mask != match.mask:
            return False
        whole_boxes = _boxes_in_pixels(match, whole.format)
        part_boxes = _boxes_in_pixels(sample, part.format)
        for instance, box in zip(sample.instances, part_boxes, strict=True):
            distances = abs(whole_boxes - box).max(axis=1, initial=0)
            near = {
                match.instances[index].name for index in np.flatnonzero(distances <= BOX_TOLERANCE)
            }
            if not near:
                return False
            name_pairs.add((instance.name, instance.name if instance.name in near else min(near)))
    if part.is_numbered or whole.is_numbered or rules.formats_may_rename_classes:
        # The two formats may name the classes differently, if the names correspond one to one.
        part_names = {name for name, _ in name_pairs}
        whole_names = {name for _, name in name_pairs}
        return len(name_pairs) == len(part_names) == len(whole_names)
    return all(part_name == whole_name for part_name, whole_name in name_pairs)


def _boxes_in_pixels(sample: Sample, format: str) -> np.ndarray:
    """Return a sample's boxes as an array in pixels. A relative format opens the image."""
    boxes = np.array([instance.box for instance in sample.instances], float)
    if not FORMATS[format].is_relative:
        return boxes
    with open_image(sample.image) as image:
        return boxes * (frames(image)[0][::-1] * 2)
