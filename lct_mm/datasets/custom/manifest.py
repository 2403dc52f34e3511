"""Runs the steps from a dataset's files to its manifest: each image with its labels and split."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from ...common.errors import InputError, abbreviate
from ..formats.file_tree import FileTree
from ..formats.findings import Finding, FindingKind, describe
from ..formats.mask_values import MaskCode
from ..formats.options import ReadOptions
from ..formats.records import Sample, normalize_class_name
from ..images import skip_limit
from . import classes as class_steps
from . import splits
from .cache import Cache, file_stamp
from .check import pixel_range
from .copies import find_copies
from .detect import detect, label_sources
from .fingerprints import FileReader
from .format_1 import migrate
from .request import Request
from .split_record import RecordedSources, SplitRecord
from .split_sources import SplitSources
from .task_rules import TASK_RULES

#: Without `--skip-faulty`, at most this fraction of a small dataset is left out of training.
MAX_SKIPPED_FRACTION = 0.1


@dataclass(frozen=True)
class Manifest:
    """The result of reading a dataset: its classes, its samples by split, and its problems."""

    format: str
    classes: Sequence[str]
    samples: Sequence[Sample] = field(repr=False)
    findings: Sequence[Finding] = field(repr=False)
    #: Where each split comes from, in words.
    origins: Mapping[str, Sequence[str]] = field(repr=False)
    #: The split record, updated with what this reading found.
    record: SplitRecord = field(repr=False)
    #: The mapping from mask values to class numbers. It is empty without mask files.
    code: MaskCode = field(repr=False)
    #: Whether polygons are painted as masks.
    paints: bool
    #: For images of more than 8 bits, the values that become black and white.
    pixel_range: tuple[float, float] | None

    def __deepcopy__(self, memo: dict) -> 'Manifest':
        """Return the manifest itself. It is large and immutable, and configs are often copied."""
        return self

    def of(self, split: str) -> list[Sample]:
        """Return the samples of one split."""
        return [sample for sample in self.samples if sample.split == split]

    def check_usable(self, split: str, skip_faulty: bool) -> None:
        """Raise an ``InputError`` if a split has invalid labels, or missing or unusable images.

        Missing and unusable images are accepted with ``skip_faulty``. Without it, only the training
        split may have a few.
        """
        found = [finding for finding in self.findings if finding.split == split]
        bad_labels = [
            finding
            for finding in found
            if finding.kind in (FindingKind.UNKNOWN_CLASS, FindingKind.OUT_OF_RANGE)
        ]
        if bad_labels:
            raise InputError(f'{describe(bad_labels)[0]} Correct that, then run again.')
        faulty = [
            finding
            for finding in found
            if finding.kind in (FindingKind.MISSING, FindingKind.UNREADABLE)
        ]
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
    paths = chain(*files.by_suffix.values(), files.metadata_files('*.yaml', '*.yml', '*.txt'))
    state = repr([(str(path), file_stamp(path)) for path in paths])
    stamp = hashlib.sha256(state.encode(errors='replace')).hexdigest()
    cache = Cache(request.root, 'manifests')
    key = repr(dict(vars(request), task=request.task.name))
    cached_record, manifest = cache.get(key, stamp) or (None, None)
    if not manifest or record not in (cached_record, manifest.record):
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
    """Read a dataset into a manifest, without the manifest cache.

    If the record has choices that fit the request, only the recorded sources are read.

    Args:
        request: Which dataset to read, and how.
        record: The earlier decisions, which may be empty. The manifest has the updated record.
        reader: Opens the images and masks. By default it shows no progress.
        files: The dataset's files, if they are already listed.
    """
    rules = TASK_RULES[request.task]
    options = request.options
    choices = _recorded_choices(request, record)
    files = files or _list_files(request, choices)
    reader = reader or FileReader(request.root)
    classes = [normalize_class_name(name) for name in options.classes or ()]
    class_steps.check_unique(classes)

    labels = detect(files, rules, options)
    paints = rules.paints(labels.format)
    if classes and labels.is_numbered:
        labels = class_steps.name_numbered_classes(labels, classes, paints)
    checked, classes, code = rules.check(request, labels, classes, files, reader)

    sources = SplitSources(labels.samples, files)
    flags = sources.from_flags(options)
    photos = find_copies(checked.images, reader)
    if request.is_whole:
        flags = sources.from_flags(ReadOptions(splits=dict(test=['.'])))
        chosen = []
    elif choices:
        chosen = list(choices.splits)
    else:
        chosen = splits.choose_sources(sources, flags, rules.voc_list_folder)
        if request.purpose == 'format 1':
            record, chosen = migrate(labels, checked, sources, chosen, record)
    may_ask = request.purpose in ('new', 'test')
    division = splits.divide(checked, sources, flags, chosen, record, photos, may_ask)
    findings = [*labels.findings, *checked.findings, *sources.findings]
    findings = splits.assign_faults_to_splits(findings, sources, [*flags, *chosen], record)
    findings += division.findings

    if not classes:
        # A generated validation split was cut from the training images, so its names count too.
        is_generated = splits.GENERATED_ORIGIN in division.origins['val']
        training_splits = ('train', 'val') if is_generated else ('train',)
        classes = class_steps.choose_classes(labels, division.samples, training_splits)
    classes = rules.final_classes(classes, labels.format)
    findings += class_steps.class_findings(division.samples, classes, code, paints, files)
    findings += rules.duplicate_findings(checked.samples, photos, files)

    choices = choices or RecordedSources(
        root=str(request.root.resolve()),
        flags=_flags_key(replace(options, format=labels.format)),
        labels=label_sources(labels, files),
        splits=chosen,
    )
    training_images = [
        checked.images[sample.image] for sample in division.samples if sample.split == 'train'
    ]
    return Manifest(
        format=labels.format,
        classes=classes,
        samples=division.samples,
        findings=findings,
        origins=division.origins,
        record=SplitRecord(division.entries, choices),
        code=code,
        paints=paints,
        pixel_range=pixel_range(training_images),
    )


def _flags_key(options: ReadOptions) -> str:
    """Return the options that select the labels and splits, as text for the record to compare."""
    named = sorted((split, list(paths)) for split, paths in (options.splits or {}).items())
    return repr((options.format, list(options.labels or ()), named))


def _recorded_choices(request: Request, record: SplitRecord) -> RecordedSources | None:
    """Return the record's choices if they apply to the request, or else None.

    They apply to a config with the same flags, if its folder has all the recorded paths. If the
    original folder has lost some of them, an ``InputError`` is raised.
    """
    choices = record.choices
    if (
        not choices
        or request.purpose in ('new', 'test')
        or choices.flags != _flags_key(request.options)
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


def _list_files(request: Request, choices: RecordedSources | None) -> FileTree:
    """List the dataset's files. With ``choices``, only the recorded labels may be read."""
    options = request.options
    return FileTree(request.root, options.labels, options.paths('skip'), choices and choices.labels)
