"""Decides which images are for training, validation and testing."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from ...common.config_tree import SPLITS
from ...common.errors import InputError, abbreviate
from ..formats.file_tree import FileTree
from ..formats.findings import Finding, FindingKind
from ..formats.records import Sample
from ..formats.split_names import HOLDOUT, split_name
from .check import CheckedSamples
from .clips import COPY_MARK, find_clips
from .split_record import RecordedImage, SplitRecord, SplitSource, sketch
from .split_sources import SPLIT_REMEDY, SplitSources, is_trainval

#: The fraction of the images that is held out if the dataset has no validation split.
VAL_FRACTION = 0.2
HELD_OUT = ('val', 'test')
#: The origin of a validation split that is generated here, as the report prints it.
GENERATED_ORIGIN = 'a seeded split of our own, as the data has none'


class Division(NamedTuple):
    """A dataset's samples, divided into splits."""

    #: The samples with their splits. An image in both validation and test appears twice.
    samples: Sequence[Sample]
    #: Where each split comes from, in words.
    origins: Mapping[str, Sequence[str]]
    #: The split record's entries, including those for the new images.
    entries: Mapping[str, RecordedImage]
    findings: Sequence[Finding]


def choose_sources(
    sources: SplitSources, flags: Sequence[SplitSource], list_folder: str
) -> list[SplitSource]:
    """Return the sources that state the splits, apart from the flags. Raise if they conflict.

    For each split that no flag gives, the most explicit kind of source that has it is taken.

    Args:
        sources: Reads the dataset's split sources.
        flags: The sources that the user named with ``--train``, ``--val`` or ``--test``.
        list_folder: The folder of VOC's ``ImageSets`` that is meant for the task.
    """
    flagged = _images_of(sources, flags)
    found = sources.candidates(list_folder)
    groups = [_drop_uninformative(group, sources) for group in found]
    validation_sets = [_images_of(sources, group, 'val') for group in (flags, *groups)]
    # A holdout is the validation split, unless some source names other validation images.
    for group in groups:
        for index, source in enumerate(group):
            if source.split == HOLDOUT:
                is_test = any(images - sources.members(source) for images in validation_sets)
                group[index] = source._replace(split='test' if is_test else 'val')
    chosen: list[SplitSource] = []
    for split in SPLITS:
        if _images_of(sources, flags, split):
            continue
        for group in groups:
            stating = [
                source
                for source in group
                if source.split == split and sources.members(source) - flagged
            ]
            if stating:
                chosen += stating
                break

    doubtful = _drop_uninformative(sources.doubtful_folders(), sources)
    _check_no_conflict(sources, flags, chosen, [*groups, doubtful])
    has_validation = flags or _images_of(sources, chosen, 'val')
    if not has_validation and (unused := sources.unused_files(chain(*found))):
        raise InputError(
            f'{unused[0]} seems to state a split, and its images cannot be found. {SPLIT_REMEDY}'
        )
    return chosen


def _check_no_conflict(
    sources: SplitSources,
    flags: Sequence[SplitSource],
    chosen: Sequence[SplitSource],
    groups: Sequence[Sequence[SplitSource]],
) -> None:
    """Raise an ``InputError`` if the split sources contradict each other.

    That is so if a source that was not chosen would move an image between training and a held-out
    split, or if several chosen lists of one split overlap without being equal.
    """
    stated = _stated_splits(sources, flags, chosen)
    flagged = _images_of(sources, flags)
    held_out = {**stated['test'], **stated['val']}
    training = (stated['train'].keys() or sources.images_at[()]) - held_out.keys() - flagged
    for group in groups:
        group_held_out = _images_of(sources, group, *HELD_OUT)
        group_has_validation = any(source.split == 'val' for source in group)
        for source in (source for source in group if source not in chosen):
            if source.split in HELD_OUT and (disputed := sources.members(source) & training):
                training_origin = stated['train'].get(min(disputed), 'default')
                _raise_conflict(
                    min(disputed), training_origin, source.split, _describe_source(source)
                )
            disputed = (sources.members(source) & held_out.keys()) - flagged - group_held_out
            if source.split == 'train' and group_has_validation and disputed:
                _raise_conflict(
                    min(disputed), _describe_source(source), 'scoring', held_out[min(disputed)]
                )
    # Overlapping lists are the folds of a cross-validation, or the splits of several experiments.
    for split in SPLITS:
        lists = {
            source.path: frozenset(sources.members(source))
            for source in chosen
            if source.split == split
        }
        if sum(map(len, set(lists.values()))) > len(frozenset().union(*lists.values())):
            raise InputError(
                f'{abbreviate(list(lists))} list one split in different ways. {SPLIT_REMEDY}'
            )


def divide(
    checked: CheckedSamples,
    sources: SplitSources,
    flags: Sequence[SplitSource],
    chosen: Sequence[SplitSource],
    record: SplitRecord,
    photos: DisjointSet,
    ask: bool,
) -> Division:
    """Assign each usable sample to a split, and generate a validation split if there is none.

    Held-out images and their duplicates are removed from the training split.

    Args:
        checked: The usable samples.
        sources: Reads the dataset's split sources.
        flags: The sources that the user has named, which take precedence.
        chosen: The other sources.
        record: Earlier decisions, which are kept for the images whose split no source states.
        photos: The digests, in one set for each photo with its duplicates.
        ask: Raise an error for labelled images that are in no split. Otherwise they are left out.
    """
    files = sources.files
    images = checked.images
    findings: list[Finding] = []

    def photo_of(path: Path) -> str:
        """Return the digest that stands for an image and all its duplicates."""
        return photos[images[path].digest]

    by_name = record.recorded_splits({files.name(path): image for path, image in images.items()})
    recorded = {files.root / name: split for name, split in by_name.items()}
    stated = _stated_splits(
        sources, flags, [source for source in chosen if source.kind != 'record']
    )
    if any(source.kind == 'record' for source in chosen):
        stated['val'] = {path: GENERATED_ORIGIN for path in images if recorded.get(path) == 'val'}
    # For each split, the usable images with their origins.
    members = {
        split: {path: origin for path, origin in origins.items() if path in images}
        for split, origins in stated.items()
    }

    is_generated = not stated['val']
    excluded = {path for split in (*HELD_OUT, 'unused') for path in members[split]}
    rest = [path for path in images if path not in excluded and path not in members['train']]
    if not stated['train']:
        # Without a stated training split, the remaining images train unless the record disagrees.
        for path in rest:
            split = recorded.get(path, 'train')
            if is_generated and split != 'test':
                split = 'train'  # The validation images are chosen from these below.
            members[split][path] = GENERATED_ORIGIN if is_generated else 'the rest'
        rest = []
    if is_generated:
        pool = [
            path
            for path in members['train']
            if path not in excluded and path not in members['test']
        ]
        _join_augmented_copies(pool, checked, photos)
        test_photos = {photo_of(path) for path in members['test']}
        pool = [path for path in pool if photo_of(path) not in test_photos]
        validation = _choose_validation_images(pool, checked, photos, recorded, findings)
        members['val'] = dict.fromkeys(validation, GENERATED_ORIGIN)

    # If no validation split is stated in the same way as the training split, the held-out images
    # are taken out of the training images. Their presence there is then not a leak.
    is_pool = is_generated or bool(flags) or not _has_matching_validation(chosen)
    excluded |= {*members['val'], *members['test']}
    excluded_photos = {photo_of(path) for path in excluded}
    for path in [path for path in members['train'] if photo_of(path) in excluded_photos]:
        del members['train'][path]
        if not (is_pool and path in excluded):
            findings.append(Finding(FindingKind.LEAKED, files.name(path)))

    # A copy of an image that has a split, as in a folder from which the splits were filled, is not
    # reported.
    placed = excluded_photos | {photo_of(path) for path in members['train']}
    strays = [path for path in rest if photo_of(path) not in placed]
    if ask and strays and not _lists_training_images(flags, chosen):
        raise InputError(
            f'{len(strays):,} labelled images, such as {strays[0]}, '
            f'lie beside the training split and in no other that is understood. {SPLIT_REMEDY}'
        )
    findings += [Finding(FindingKind.NO_SPLIT, files.name(path)) for path in strays]

    entries = dict(record.entries)
    for split in ('train', 'test', 'val'):
        for path in members[split]:
            entries[images[path].digest] = RecordedImage(
                split, sketch(images[path]), files.name(path)
            )
    origins = {split: list(dict.fromkeys(members[split].values())) for split in SPLITS}
    return Division(_assign_splits(checked.samples, members, files), origins, entries, findings)


def assign_faults_to_splits(
    findings: Iterable[Finding],
    sources: SplitSources,
    used_sources: Sequence[SplitSource],
    record: SplitRecord,
) -> list[Finding]:
    """Return the findings, with the split to which each missing or unusable image belongs.

    The split comes from the sources, the record or the file's path, and is otherwise ``'train'``.
    """
    files = sources.files
    placed: dict[Hashable, Finding] = {}
    held_out = [
        (source.split, sources.members(source), Path(source.path))
        for source in used_sources
        if source.split in HELD_OUT and source.kind != 'record'
    ]
    recorded = {
        _stem(entry.file): entry.split
        for entry in record.entries.values()
        if entry.split in HELD_OUT
    }
    for index, finding in enumerate(findings):
        if finding.kind not in (FindingKind.MISSING, FindingKind.UNREADABLE):
            placed[index] = finding
            continue
        splits = {finding.split}
        for split, images, path in held_out:
            label_is_in_split = (
                finding.source and path.parts and Path(finding.source).is_relative_to(path)
            )
            if files.root / finding.file in images or label_is_in_split:
                splits.add(split)
        if not any(source.split == 'val' for source in used_sources):
            splits |= {recorded.get(_stem(name)) for name in (finding.file, finding.source) if name}
        if finding.kind is FindingKind.MISSING and held_out and not any(splits):
            names = map(split_name, re.split(r'[\\/]', f'{finding.source}/{finding.file}'))
            splits |= {name.split for name in names if name}
        if splits & {'val', HOLDOUT}:
            split = 'val'
        elif 'test' in splits:
            split = 'test'
        else:
            split = 'train'
        # A list and a label file may both name one missing image, which is reported only once.
        may_repeat = finding.split and finding.kind is FindingKind.MISSING
        key = (_stem(finding.file), split) if may_repeat else index
        placed[key] = finding._replace(split=split)
    return list(placed.values())


def _stem(file: str) -> str:
    """Return the stem of a path that may be written with backslashes."""
    return Path(file.replace('\\', '/')).stem


def _images_of(sources: SplitSources, group: Iterable[SplitSource], *splits: str) -> set[Path]:
    """Return all the images that a group of sources names for ``splits``, or for any split."""
    return set().union(
        *(sources.members(source) for source in group if not splits or source.split in splits)
    )


def _drop_uninformative(group: list[SplitSource], sources: SplitSources) -> list[SplitSource]:
    """Return the sources without any held-out split that contains all the training images.

    If the group has no training split, all the images count as such. YOLO requires a `val` entry,
    so people repeat `train` there, and a folder of all the images may be called `val2017`.
    """
    training = _images_of(sources, group, 'train') or sources.images_at[()]
    return [
        source
        for source in group
        if source.split == 'train' or not training <= _images_of(sources, group, source.split)
    ]


def _stated_splits(
    sources: SplitSources, flags: Sequence[SplitSource], chosen: Sequence[SplitSource]
) -> dict[str, dict[Path, str]]:
    """Return each split's images, each with a description of the source that states it.

    An image that a flag names is not assigned by any other source.
    """
    stated: dict[str, dict[Path, str]] = {split: {} for split in (*SPLITS, 'unused')}
    flagged = _images_of(sources, flags)
    for source in flags:
        stated[source.split] |= dict.fromkeys(
            sorted(sources.members(source)), f'--{source.split} {source.path}'
        )
    for source in chosen:
        is_folder = source.kind == 'path' and (sources.files.root / source.path).is_dir()
        origin = f'{source.path}/' if is_folder else _describe_source(source)
        stated[source.split] |= dict.fromkeys(sorted(sources.members(source) - flagged), origin)
    return stated


def _describe_source(source: SplitSource) -> str:
    """Return a source's name for messages."""
    return dict(field='the label files', names="the images' names").get(source.kind, source.path)


def _raise_conflict(image: Path, training_origin: str, split: str, origin: str) -> None:
    """Raise the error that one source has an image in training and another holds it out."""
    raise InputError(
        f'{image.name} is for training by {training_origin}, and for {split} by {origin}. '
        f'{SPLIT_REMEDY}'
    )


def _has_matching_validation(chosen: Sequence[SplitSource]) -> bool:
    """Return True if a training and a validation source have the same kind and file suffix.

    ``trainval`` sources do not count.
    """
    ways = {
        (source.split, source.kind, Path(source.path).suffix)
        for source in chosen
        if not is_trainval(source.path)
    }
    return any(('val', *way) in ways for split, *way in ways if split == 'train')


def _lists_training_images(flags: Sequence[SplitSource], chosen: Sequence[SplitSource]) -> bool:
    """Return True if a flag, a text list or a description names the training images.

    Such a list is complete, so the images that it lacks were left out on purpose.
    """
    return any(source.split == 'train' for source in flags) or any(
        source.split == 'train'
        and (source.kind == 'description' or source.path.lower().endswith('.txt'))
        for source in chosen
    )


def _join_augmented_copies(
    pool: Sequence[Path], checked: CheckedSamples, photos: DisjointSet
) -> None:
    """Merge, in ``photos``, Roboflow's augmented copies of each photo in one folder."""
    first: dict[tuple[Path, str], str] = {}
    for path in pool:
        if COPY_MARK in path.name:
            key = (path.parent, path.name.partition(COPY_MARK)[0])
            digest = checked.images[path].digest
            photos.merge(first.setdefault(key, digest), digest)


def _choose_validation_images(
    pool: Sequence[Path],
    checked: CheckedSamples,
    photos: DisjointSet,
    recorded: Mapping[Path, str],
    findings: list[Finding],
) -> list[Path]:
    """Return the images of ``pool`` to hold out for validation: about a fifth of each class.

    A recorded image keeps its split. Duplicates, and the frames of a video clip, stay together. The
    other images are taken in the order of their digests, so that the result depends neither on file
    names nor on the machine. Each clip is added to ``findings``.
    """
    images = checked.images
    # An image's classes are its mask values or class names. None stands for having no label.
    classes_of = {
        sample.image: {*sample.pixels, *(instance.name for instance in sample.instances)} or {None}
        for sample in checked.samples
    }

    def count_classes(paths: Iterable[Path]) -> Counter:
        return Counter(name for path in paths for name in classes_of[path])

    totals = count_classes(pool)

    def rarity(name: Hashable) -> tuple[int, str]:
        return totals[name], str(name)

    # A group is a set of images that must go to the same split.
    together = DisjointSet(photos[images[path].digest] for path in pool)
    for clip in find_clips({path: images[path] for path in pool}):
        findings.append(Finding(FindingKind.CLIP, clip[0].name))
        for stretch in _cut_clip(clip, classes_of, totals):
            for path in stretch:
                together.merge(photos[images[stretch[0]].digest], photos[images[path].digest])
    groups = defaultdict(list)
    for path in sorted(pool, key=lambda path: images[path].digest):
        groups[together[photos[images[path].digest]]].append(path)

    # Each group is counted under its rarest class. New images follow their recorded group.
    strata: dict[Any, list[list[Path]]] = defaultdict(list)
    validation = [path for path in pool if recorded.get(path) == 'val']
    for group in groups.values():
        rarest = min((name for path in group for name in classes_of[path]), key=rarity)
        strata[rarest].append(group)
        if {recorded.get(path) for path in group} == {'val', None}:
            validation += [path for path in group if path not in recorded]

    validated_classes = set(count_classes(validation))
    training_counts = totals - count_classes(validation)
    in_validation = set(validation)
    all_new_groups = []
    # The number of images that validation still lacks. The remainder from rounding is carried to
    # the next class, so that many small classes add up to a fifth.
    shortfall = 0.0

    def fits(group: list[Path]) -> bool:
        """Return True if holding the group out does not move further from the target."""
        return len(group) < 2 * shortfall + 1e-9

    for name in sorted(strata, key=rarity):
        shortfall += sum(
            VAL_FRACTION - (path in in_validation) for group in strata[name] for path in group
        )
        new_groups = [group for group in strata[name] if recorded.keys().isdisjoint(group)]
        all_new_groups += new_groups
        # A class that has no validation image yet takes at least its smallest group. The filter is
        # lazy, so it sees the shortfall shrink.
        smallest = [min(new_groups, key=len)] if new_groups else []
        for group in chain(filter(fits, new_groups), smallest):
            counts = count_classes(group)
            is_wanted = fits(group) or name not in validated_classes
            leaves_training_image = training_counts[name] > counts[name]
            if is_wanted and group[0] not in in_validation and leaves_training_image:
                in_validation.update(group)
                validation += group
                validated_classes |= counts.keys()
                training_counts.subtract(counts)
                shortfall -= len(group)
        shortfall = min(max(shortfall, -0.5), 0.5)
    if not validation and len(all_new_groups) > 1:
        return all_new_groups[0]  # No class occurs in two groups, so the first group is taken.
    return validation


def _cut_clip(
    clip: list[Path], classes_of: Mapping[Path, set], totals: Counter
) -> list[list[Path]]:
    """Return the stretches of a clip whose frames must stay in one split.

    The clip stays whole unless it has over four fifths of some class's images. In that case each
    run of frames with the same classes is cut into four fifths and one fifth. If the classes change
    too often, the whole clip is cut once in that way.
    """
    clip_counts = Counter(name for path in clip for name in classes_of[path])
    if all(count <= (1 - VAL_FRACTION) * totals[name] for name, count in clip_counts.items()):
        return [clip]
    runs = [list(run) for _, run in groupby(clip, classes_of.__getitem__)]
    runs = runs if len(runs) <= len(clip_counts) else [clip]
    cuts = [round(len(run) * (1 - VAL_FRACTION)) for run in runs]
    return [part for run, cut in zip(runs, cuts, strict=True) for part in (run[:cut], run[cut:])]


def _assign_splits(
    samples: Sequence[Sample], members: Mapping[str, Mapping[Path, str]], files: FileTree
) -> list[Sample]:
    """Return a copy of each sample for each split that has its image.

    If the label files of two splits both label an image, each split takes its own file's labels.
    """
    chosen: dict[tuple[Path, str], Sample] = {}
    for sample in samples:
        for split in (split for split in SPLITS if sample.image in members[split]):
            origin = members[split][sample.image].rstrip('/').rpartition(' ')[2]
            is_from_origin = sample.source and files.name(sample.source).startswith(origin)
            if (sample.image, split) not in chosen or is_from_origin or sample.split == split:
                chosen[sample.image, split] = sample._replace(split=split)
    return list(chosen.values())
