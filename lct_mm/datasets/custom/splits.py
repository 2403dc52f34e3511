"""The one decision of which images train, validate and test."""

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
from ..formats.findings import Finding, Kind
from ..formats.records import Sample
from ..formats.split_names import HOLDOUT, split_name
from .check import Checked
from .clips import COPY_MARK, find_clips
from .split_record import Entry, SplitRecord, SplitSource, sketch
from .split_sources import SPLIT_FLAGS, SplitSources, is_trainval

VAL_FRACTION = 0.2
HELD_OUT = ('val', 'test')
OURS = 'a seeded split of our own, as the data has none'


class Division(NamedTuple):
    #: An image that both validates and tests is there twice.
    samples: Sequence[Sample]
    #: Where each split comes from, in words.
    origins: Mapping[str, Sequence[str]]
    #: The record's entries, with those of the new images.
    entries: Mapping[str, Entry]
    findings: Sequence[Finding]


def choose_sources(
    sources: SplitSources, flags: Sequence[SplitSource], list_folder: str
) -> list[SplitSource]:
    """Return the sources that state the splits beside the flags, or ask where they disagree.

    For each split, the most explicit kind of source that knows it is taken.
    """
    flagged = _union(sources, flags)
    found = sources.candidates(list_folder)
    groups = [_informative(group, sources) for group in found]
    held = [_union(sources, group, 'val') for group in (flags, *groups)]
    for group in groups:  # a holdout validates, unless other images do
        for at, source in enumerate(group):
            if source.split == HOLDOUT:
                tests = any(images - sources.members(source) for images in held)
                group[at] = source._replace(split='test' if tests else 'val')
    chosen: list[SplitSource] = []
    for split in SPLITS:
        if not _union(sources, flags, split):
            own = (
                [s for s in group if s.split == split and sources.members(s) - flagged]
                for group in groups
            )
            chosen += next(filter(None, own), [])

    doubtful = _informative(sources.doubtful_folders(), sources)
    _ask_if_contradicted(sources, flags, chosen, [*groups, doubtful])
    if not (flags or _union(sources, chosen, 'val')):
        for path in sources.unused_files(chain(*found)):
            raise InputError(
                f'{path} seems to state a split, and its images cannot be found. {SPLIT_FLAGS}'
            )
    return chosen


def _ask_if_contradicted(
    sources: SplitSources,
    flags: Sequence[SplitSource],
    chosen: Sequence[SplitSource],
    groups: Sequence[Sequence[SplitSource]],
) -> None:
    """Raise if a source that was not chosen would put an image on the other side."""
    stated, flagged = _stated(sources, flags, chosen), _union(sources, flags)
    held_out = {**stated['test'], **stated['val']}
    trains = (stated['train'].keys() or sources.under[()]) - held_out.keys() - flagged
    for group in groups:
        own_held_out = _union(sources, group, *HELD_OUT)
        has_own_validation = any(source.split == 'val' for source in group)
        for source in (source for source in group if source not in chosen):
            if source.split in HELD_OUT and (doubted := sources.members(source) & trains):
                trainer = stated['train'].get(min(doubted), 'default')
                _ask(min(doubted), trainer, source.split, _origin(source))
            doubted = (sources.members(source) & held_out.keys()) - flagged - own_held_out
            if source.split == 'train' and has_own_validation and doubted:
                _ask(min(doubted), _origin(source), 'scoring', held_out[min(doubted)])
    # Such lists are the folds of a cross-validation, or the splits of several experiments.
    for split in SPLITS:
        lists = {s.path: frozenset(sources.members(s)) for s in chosen if s.split == split}
        if sum(map(len, set(lists.values()))) > len(frozenset().union(*lists.values())):
            raise InputError(
                f'{abbreviate(list(lists))} list one split in different ways. {SPLIT_FLAGS}'
            )


def divide(
    checked: Checked,
    sources: SplitSources,
    flags: Sequence[SplitSource],
    chosen: Sequence[SplitSource],
    record: SplitRecord,
    photos: DisjointSet,
    ask: bool,
) -> Division:
    """Give each usable sample its split.

    Args:
        checked: The usable samples.
        sources: Reads the sources.
        flags: The sources that the user has named, which come first.
        chosen: The other sources.
        record: Earlier decisions, which stand where the user has said nothing.
        photos: The digests, in one set for each photo with its copies.
        ask: Ask about images that lie beside the splits. Otherwise they are left out.
    """
    files, images = sources.files, checked.images
    findings: list[Finding] = []
    by_name = record.sides({files.name(path): image for path, image in images.items()})
    recorded = {files.root / name: split for name, split in by_name.items()}
    stated = _stated(sources, flags, [source for source in chosen if source.kind != 'record'])
    if any(source.kind == 'record' for source in chosen):
        stated['val'] = {path: OURS for path in images if recorded.get(path) == 'val'}
    members = {
        split: {p: o for p, o in found.items() if p in images} for split, found in stated.items()
    }

    is_ours = not stated['val']
    barred = {path for split in (*HELD_OUT, 'unused') for path in members[split]}
    rest = [path for path in images if path not in barred and path not in members['train']]
    if not stated['train']:
        for path in rest:
            split = 'train' if is_ours else recorded.get(path, 'train')
            members['test' if recorded.get(path) == 'test' else split][path] = (
                OURS if is_ours else 'the rest'
            )
        rest = []
    if is_ours:
        pool = [
            path for path in members['train'] if path not in barred and path not in members['test']
        ]
        _join_augmented_copies(pool, checked, photos)
        tested = {photos[images[path].digest] for path in members['test']}
        pool = [path for path in pool if photos[images[path].digest] not in tested]
        members['val'] = dict.fromkeys(_hold_out(pool, checked, photos, recorded, findings), OURS)

    # A training set without a validation set of its own kind is a pool that others divide.
    is_pool = is_ours or bool(flags) or not _has_validation(chosen)
    barred |= {*members['val'], *members['test']}
    barred_photos = {photos[images[path].digest] for path in barred}
    for path in [path for path in members['train'] if photos[images[path].digest] in barred_photos]:
        del members['train'][path]
        if not (is_pool and path in barred):
            findings.append(Finding(Kind.LEAKED, files.name(path)))

    # A folder of copies, from which the splits were filled, leaves nothing in doubt.
    placed = barred_photos | {photos[images[path].digest] for path in members['train']}
    strays = [path for path in rest if photos[images[path].digest] not in placed]
    if ask and strays and not _names_all(flags, chosen):
        raise InputError(
            f'{len(strays):,} labelled images, such as {strays[0]}, '
            f'lie beside the training split and in no other that is understood. {SPLIT_FLAGS}'
        )
    findings += [Finding(Kind.NO_SPLIT, files.name(path)) for path in strays]

    entries = dict(record.entries)
    for split in ('train', 'test', 'val'):
        for path in members[split]:
            entries[images[path].digest] = Entry(split, sketch(images[path]), files.name(path))
    origins = {split: list(dict.fromkeys(members[split].values())) for split in SPLITS}
    return Division(_with_splits(checked.samples, members, files), origins, entries, findings)


def place_faults(
    findings: Iterable[Finding],
    sources: SplitSources,
    stating: Sequence[SplitSource],
    record: SplitRecord,
) -> list[Finding]:
    """Give each missing or unusable image the split that it would be in."""
    files, placed = sources.files, {}
    held_out = [
        (s.split, sources.members(s), Path(s.path))
        for s in stating
        if s.split in HELD_OUT and s.kind != 'record'
    ]
    recorded = {_stem(e.file): e.split for e in record.entries.values() if e.split in HELD_OUT}
    for number, finding in enumerate(findings):
        if finding.kind not in (Kind.MISSING, Kind.UNREADABLE):
            placed[number] = finding
            continue
        splits = {finding.split}
        for split, images, path in held_out:
            is_its_label = (
                finding.source and path.parts and Path(finding.source).is_relative_to(path)
            )
            if files.root / finding.file in images or is_its_label:
                splits.add(split)
        if not any(source.split == 'val' for source in stating):
            splits |= {recorded.get(_stem(name)) for name in (finding.file, finding.source) if name}
        if finding.kind is Kind.MISSING and held_out and not any(splits):
            names = map(split_name, re.split(r'[\\/]', f'{finding.source}/{finding.file}'))
            splits |= {name.split for name in names if name}
        split = 'val' if splits & {'val', HOLDOUT} else 'test' if 'test' in splits else 'train'
        # A list and a label file may both miss one image.
        key: Any = (
            (_stem(finding.file), split)
            if finding.split and finding.kind is Kind.MISSING
            else number
        )
        placed[key] = finding._replace(split=split)
    return list(placed.values())


def _stem(file: str) -> str:
    return Path(file.replace('\\', '/')).stem


def _union(sources: SplitSources, group: Iterable[SplitSource], *splits: str) -> set[Path]:
    return set().union(*(sources.members(s) for s in group if not splits or s.split in splits))


def _informative(group: list[SplitSource], sources: SplitSources) -> list[SplitSource]:
    """Drop a held-out split that has all the images or all the training images.

    YOLO demands a `val`, so people repeat `train`. And a folder of all images may be `val2017`.
    """
    whole = _union(sources, group, 'train') or sources.under[()]
    return [s for s in group if s.split == 'train' or not whole <= _union(sources, group, s.split)]


def _stated(
    sources: SplitSources, flags: Sequence[SplitSource], chosen: Sequence[SplitSource]
) -> dict[str, dict[Path, str]]:
    """Return each split's images with where that is said. No source counts against a flag."""
    stated: dict[str, dict[Path, str]] = {split: {} for split in (*SPLITS, 'unused')}
    flagged = _union(sources, flags)
    for source in flags:
        stated[source.split] |= dict.fromkeys(
            sorted(sources.members(source)), f'--{source.split} {source.path}'
        )
    for source in chosen:
        is_folder = source.kind == 'path' and (sources.files.root / source.path).is_dir()
        origin = f'{source.path}/' if is_folder else _origin(source)
        stated[source.split] |= dict.fromkeys(sorted(sources.members(source) - flagged), origin)
    return stated


def _origin(source: SplitSource) -> str:
    return dict(field='the label files', names="the images' names").get(source.kind, source.path)


def _ask(image: Path, trainer: str, split: str, origin: str) -> None:
    raise InputError(
        f'{image.name} is for training by {trainer}, and for {split} by {origin}. {SPLIT_FLAGS}'
    )


def _has_validation(chosen: Sequence[SplitSource]) -> bool:
    """Return True if the training images and the validation images are stated in one way."""
    ways = {(s.split, s.kind, Path(s.path).suffix) for s in chosen if not is_trainval(s.path)}
    return any(('val', *way) in ways for split, *way in ways if split == 'train')


def _names_all(flags: Sequence[SplitSource], chosen: Sequence[SplitSource]) -> bool:
    """Return True if a flag, a list or a description names the training images, and so all."""
    return any(source.split == 'train' for source in flags) or any(
        source.split == 'train'
        and (source.kind == 'description' or source.path.lower().endswith('.txt'))
        for source in chosen
    )


def _join_augmented_copies(pool: Sequence[Path], checked: Checked, photos: DisjointSet) -> None:
    first: dict[tuple[Path, str], str] = {}
    for path in (path for path in pool if COPY_MARK in path.name):
        key, digest = (path.parent, path.name.partition(COPY_MARK)[0]), checked.images[path].digest
        photos.merge(first.setdefault(key, digest), digest)


def _hold_out(
    pool: Sequence[Path],
    checked: Checked,
    photos: DisjointSet,
    recorded: Mapping[Path, str],
    findings: list[Finding],
) -> list[Path]:
    """Return the images that validate, so that these are a fifth of each class.

    A recorded image keeps its side. Copies and the frames of a clip stay together. The rest are
    taken by their digests, so that neither names nor the machine matter.
    """
    images = checked.images
    shows = {
        s.image: {*s.pixels, *(i.name for i in s.instances)} or {None} for s in checked.samples
    }
    totals = Counter(name for path in pool for name in shows[path])

    def rarest(paths: Iterable[Path]) -> Hashable:
        return min((n for path in paths for n in shows[path]), key=lambda n: (totals[n], str(n)))

    together = DisjointSet(photos[images[path].digest] for path in pool)
    for clip in find_clips({path: images[path] for path in pool}):
        findings.append(Finding(Kind.CLIP, clip[0].name))
        for stretch in _stretches(clip, shows, totals):
            for path in stretch:
                together.merge(photos[images[stretch[0]].digest], photos[images[path].digest])
    by_root = defaultdict(list)
    for path in sorted(pool, key=lambda path: images[path].digest):
        by_root[together[photos[images[path].digest]]].append(path)

    strata: dict[Any, list[list[Path]]] = defaultdict(list)
    held = [path for path in pool if recorded.get(path) == 'val']
    for group in by_root.values():
        strata[rarest(group)].append(group)
        if {recorded.get(path) for path in group} == {'val', None}:
            held += [path for path in group if path not in recorded]
    validated = {name for path in held for name in shows[path]}
    in_training = totals - Counter(name for path in held for name in shows[path])
    was_held, spare = set(held), []
    owed = 0.0  # what rounding has left, so that many small classes add up to a fifth
    for name in sorted(strata, key=lambda name: (totals[name], str(name))):
        owed += sum(VAL_FRACTION - (path in was_held) for group in strata[name] for path in group)
        fresh = [group for group in strata[name] if recorded.keys().isdisjoint(group)]
        spare += fresh
        # A class that has no validation image yet takes at least its smallest group.
        smallest = min(fresh, key=len, default=None)
        fitting = (group for group in fresh if len(group) < 2 * owed + 1e-9)
        for group in chain(fitting, [smallest] if smallest else []):
            shown = Counter(name for path in group for name in shows[path])
            is_wanted = len(group) < 2 * owed + 1e-9 or name not in validated
            if is_wanted and group[0] not in was_held and in_training[name] > shown[name]:
                was_held.update(group)
                held += group
                validated |= shown.keys()
                in_training.subtract(shown)
                owed -= len(group)
        owed = min(max(owed, -0.5), 0.5)
    return held or (spare[0] if len(spare) > 1 else [])  # where no class is shown twice


def _stretches(clip: list[Path], shows: Mapping[Path, set], totals: Counter) -> list[list[Path]]:
    """Return a clip whole, or cut it where it has nearly all the images of some class.

    Each run of frames of that class is then cut into a long stretch and a fifth.
    """
    own = Counter(name for path in clip for name in shows[path])
    if all(count <= (1 - VAL_FRACTION) * totals[name] for name, count in own.items()):
        return [clip]
    runs = [list(run) for _, run in groupby(clip, shows.__getitem__)]
    runs = runs if len(runs) <= len(own) else [clip]
    cuts = [round(len(run) * (1 - VAL_FRACTION)) for run in runs]
    return [part for run, cut in zip(runs, cuts, strict=True) for part in (run[:cut], run[cut:])]


def _with_splits(
    samples: Sequence[Sample], members: Mapping[str, Mapping[Path, str]], files: FileTree
) -> list[Sample]:
    """Where the files of two splits label an image, each split takes its own file's labels."""
    chosen: dict[tuple[Path, str], Sample] = {}
    for sample in samples:
        for split in (split for split in SPLITS if sample.image in members[split]):
            origin = members[split][sample.image].rstrip('/').rpartition(' ')[2]
            is_own = sample.source and files.name(sample.source).startswith(origin)
            if (sample.image, split) not in chosen or is_own or sample.split == split:
                chosen[sample.image, split] = sample._replace(split=split)
    return list(chosen.values())
