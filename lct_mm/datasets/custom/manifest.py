"""Runs the steps from a dataset's files to its manifest: each image with its labels and split."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from ...common.errors import InputError, abbreviate
from ...tasks import CLASSIFICATION, DETECTION, SEGMENTATION, Task
from ..formats import FORMATS
from ..formats.file_tree import FileTree
from ..formats.findings import Finding, Kind, describe
from ..formats.mask_values import MaskCode
from ..formats.options import ReadOptions
from ..formats.records import ClassList, Sample, class_name
from ..images import skip_limit
from . import classes as class_steps
from . import mask_code, splits
from .cache import Cache, file_stamp
from .check import Checked, check, pixel_range
from .copies import find_copies
from .detect import Labels, detect, label_sources
from .fingerprints import FileReader
from .format_1 import migrate
from .split_record import Choices, SplitRecord
from .split_sources import SplitSources

MAX_MASK_CLASSES = 255

#: Unasked, no more than this fraction of a small training set is left out.
MAX_SKIPPED_FRACTION = 0.1


@dataclass(frozen=True)
class Request:
    """Which dataset to read, and how."""

    root: Path
    task: Task
    options: ReadOptions
    #: ``'new'`` chooses the classes and the masks' code. ``'config'`` has them from the options,
    #: and so has ``'format 1'``, whose split is migrated. ``'test'`` matches them by name.
    purpose: str = 'config'
    #: Whether all images are taken as one test split.
    is_whole: bool = False


@dataclass(frozen=True)
class Manifest:
    format: str
    classes: Sequence[str]
    samples: Sequence[Sample] = field(repr=False)
    findings: Sequence[Finding] = field(repr=False)
    #: Where each split comes from, in words.
    origins: Mapping[str, Sequence[str]] = field(repr=False)
    #: The record as it is after this reading.
    record: SplitRecord = field(repr=False)
    code: MaskCode = field(repr=False)
    #: Whether polygons are painted as masks.
    paints: bool
    #: For images of more than 8 bits, the values that become black and white.
    pixel_range: tuple[float, float] | None

    def __deepcopy__(self, memo: dict) -> 'Manifest':
        return self

    def of(self, split: str) -> list[Sample]:
        return [sample for sample in self.samples if sample.split == split]

    def check_usable(self, split: str, skip_faulty: bool) -> None:
        """Raise if a split has faults. Only a few training images may be left out unasked."""
        found = [finding for finding in self.findings if finding.split == split]
        wrong = [f for f in found if f.kind in (Kind.UNKNOWN_CLASS, Kind.OUT_OF_RANGE)]
        if wrong:
            raise InputError(f'{describe(wrong)[0]} Put that right, then run again.')
        faulty = [f for f in found if f.kind in (Kind.MISSING, Kind.UNREADABLE)]
        count = len(self.samples)
        limit = min(skip_limit(count), MAX_SKIPPED_FRACTION * count) if split == 'train' else 0
        if len(faulty) > limit and not skip_faulty:
            raise InputError(
                f'In the {split} split, {describe(faulty, 2)[0]} Restore them, or leave them out '
                'with --skip-faulty.'
            )


def load_manifest(request: Request, record: SplitRecord) -> Manifest:
    """Return the manifest from the cache, or read it again if any file has changed."""
    files = _list_files(request, _recorded_choices(request, record))
    paths = chain(*files.by_suffix.values(), files.side_files('*.yaml', '*.yml', '*.txt'))
    state = repr([(str(path), file_stamp(path)) for path in paths])
    stamp = hashlib.sha256(state.encode(errors='replace')).hexdigest()
    cache = Cache(request.root, 'manifests')
    key = repr(dict(vars(request), task=request.task.name))
    before, manifest = cache.get(key, stamp) or (None, None)
    if not manifest or record not in (before, manifest.record):
        manifest = read_manifest(request, record, files=files)
        cache.put(key, (record, manifest), stamp)
        cache.save()
    return manifest


def read_manifest(
    request: Request,
    record: SplitRecord,
    reader: FileReader | None = None,
    files: FileTree | None = None,
) -> Manifest:
    """Run the steps. With recorded choices, nothing is detected anew."""
    task, options, choices = request.task, request.options, _recorded_choices(request, record)
    files, reader = files or _list_files(request, choices), reader or FileReader(request.root)
    given = [class_name(name) for name in options.classes or ()]
    if len(set(given)) < len(given):
        raise InputError(f'The classes ({abbreviate(given, 10)}) repeat a name. Correct them.')

    labels = detect(files, task, options)
    paints = task is SEGMENTATION and FORMATS[labels.format].task is DETECTION
    has_masks = task is SEGMENTATION and not paints
    if given and labels.is_numbered:
        labels = class_steps.name_numbered_classes(labels, given, paints)

    if has_masks:
        checked, given, code = _check_with_masks(request, labels, given, files, reader)
    else:
        checked = check(labels, files, reader, code := MaskCode())

    sources = SplitSources(labels.samples, files)
    flags, photos = sources.from_flags(options), find_copies(checked.images, reader)
    if request.is_whole:
        flags, chosen = sources.from_flags(ReadOptions(splits=dict(test=['.']))), []
    elif choices:
        chosen = list(choices.splits)
    else:
        list_folder = 'Segmentation' if task is SEGMENTATION else 'Main'
        chosen = splits.choose_sources(sources, flags, list_folder)
        if request.purpose == 'format 1':
            record, chosen = migrate(labels, checked, sources, chosen, record)
    is_asked = request.purpose in ('new', 'test')
    division = splits.divide(checked, sources, flags, chosen, record, photos, is_asked)
    findings = [*labels.findings, *checked.findings, *sources.findings]
    findings = [
        *splits.place_faults(findings, sources, [*flags, *chosen], record),
        *division.findings,
    ]

    is_ours = splits.OURS in division.origins['val']
    classes = given or class_steps.choose_classes(
        labels, division.samples, ('train', 'val') if is_ours else ('train',)
    )
    classes = class_steps.with_background(classes) if paints else classes
    if task is SEGMENTATION and len(classes) > MAX_MASK_CLASSES:
        raise InputError(
            f'There are {len(classes)} classes, and a mask has room for 255. Merge some.'
        )
    findings += class_steps.class_findings(division.samples, classes, code, paints, files)
    if task is CLASSIFICATION:
        findings += _in_two_classes(checked.samples, photos, files)

    flags_used = _flags(replace(options, format=labels.format))
    choices = choices or Choices(
        str(request.root.resolve()), flags_used, label_sources(labels, files), chosen
    )
    scale = pixel_range([checked.images[s.image] for s in division.samples if s.split == 'train'])
    record = SplitRecord(division.entries, choices)
    return Manifest(
        labels.format,
        classes,
        division.samples,
        findings,
        division.origins,
        record,
        code,
        paints,
        scale,
    )


def _flags(options: ReadOptions) -> str:
    named = sorted((split, list(paths)) for split, paths in (options.splits or {}).items())
    return repr((options.format, list(options.labels or ()), named))


def _recorded_choices(request: Request, record: SplitRecord) -> Choices | None:
    """Return the record's choices, if they are for this dataset or for a copy of it."""
    choices = record.choices
    if (
        not choices
        or request.purpose in ('new', 'test')
        or choices.flags != _flags(request.options)
    ):
        return None
    paths = [*choices.labels, *(source.path for source in choices.splits)]
    if not (missing := [path for path in paths if not (request.root / path).exists()]):
        return choices
    if str(request.root.resolve()) == choices.root:
        raise InputError(
            f'{request.root} no longer has {abbreviate(missing)}, which `lct-mm new` read. Put '
            'that back, or run `lct-mm new` again with --overwrite, which keeps the split.'
        )
    return None


def _list_files(request: Request, choices: Choices | None) -> FileTree:
    options = request.options
    return FileTree(request.root, options.labels, options.paths('skip'), choices and choices.labels)


def _check_with_masks(
    request: Request, labels: Labels, classes: list[str], files: FileTree, reader: FileReader
) -> tuple[Checked, list[str], MaskCode]:
    """Check the samples, and return them with the classes and the code of their masks."""
    options, listed = request.options, next(iter(labels.class_lists), ClassList([]))
    code = _known_code(request, listed, classes)
    checked = check(labels, files, reader, code)
    if request.purpose != 'new' or not checked.samples:
        return checked, classes, code
    may_be_binary = not (code.values or code.ignored) and len(classes or listed.names) <= 2
    if may_be_binary and mask_code.are_blurred(checked.samples):
        masks = [sample.mask for sample in checked.samples if len(sample.pixels) > 2]
        blurred = [Finding(Kind.BLURRED, files.name(mask)) for mask in masks if mask]
        options = replace(options, mask_threshold=mask_code.THRESHOLD)
        checked = check(labels, files, reader, mask_code.stated_code(listed, options))
        checked = checked._replace(findings=[*checked.findings, *blurred])
    is_lossy = labels.format == 'jpeg_masks'
    return checked, *mask_code.choose_code(checked.samples, listed, options, is_lossy)


def _known_code(request: Request, listed: ClassList, classes: Sequence[str]) -> MaskCode:
    """Return the masks' code as far as it is known before they are read."""
    options, stated = request.options, mask_code.stated_code(listed, request.options)
    if request.purpose == 'new':
        return stated
    if request.purpose == 'test' and set(listed.names) & set(classes):
        own = listed.values or mask_code.default_values(len(listed.names), options.ignore_label)
        by_name = dict(zip(listed.names, own, strict=True))
        return replace(stated, values=[by_name.get(name) for name in classes])
    if options.mask_values or options.mask_threshold:
        return stated
    return replace(stated, values=mask_code.default_values(len(classes), options.ignore_label))


def _in_two_classes(
    samples: Sequence[Sample], photos: DisjointSet, files: FileTree
) -> Iterator[Finding]:
    by_photo: dict[str, dict[str, Path]] = defaultdict(dict)
    for sample in samples:
        by_photo[photos[sample.digest]][sample.instances[0].name] = sample.image
    for paths in (paths for paths in by_photo.values() if len(paths) > 1):
        yield Finding(Kind.TWO_CLASSES, ' and '.join(map(files.name, paths.values())))
