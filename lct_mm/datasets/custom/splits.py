"""The one decision of which images train, validate and test."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from scipy.cluster.hierarchy import DisjointSet

from ...errors import abbreviate
from ..formats.annotations import LEAKED, UNSETTLED, Annotations, Sample
from .fingerprints import Fingerprint
from .split_file import SplitFile
from .stated_splits import HELD_OUT, StatedSplits
from .statements import SPLIT_FLAGS

VAL_FRACTION = 0.2
OURS = 'a seeded split of our own, as the data has none'
#: Roboflow's augmented copies of a photo have the same name up to here.
COPY_MARK = '.rf.'


def decide(
    annotations: Annotations,
    stated: StatedSplits,
    images: Mapping[Path, Fingerprint],
    photos: DisjointSet,
    classes: Mapping[Path, set],
    record: SplitFile,
) -> dict[str, list[str]]:
    """Give each item its split, and enter that in the record. Returns each split's origins.

    Args:
        annotations: The items. Those that belong to no split are dropped.
        stated: What the user has said, which wins.
        images: The readable images.
        photos: Their digests, in one set for each photo.
        classes: What each image shows.
        record: Earlier decisions, which stand where the user has said nothing.
    """
    splits = {
        split: {image: origin for image, origin in members.items() if image in images}
        for split, members in stated.splits.items()
    }
    recorded = record.sides({each.digest: each for each in images.values()})
    ours = not splits['val']
    splits['train'] |= {
        image: OURS if ours else 'the rest' for image in stated.free if image in images
    }
    for image in list(splits['train']) if ours else stated.free:
        side = recorded.get(images[image].digest) if image in images else None
        if side in HELD_OUT and (side == 'val' or image not in stated.splits['train']):
            splits[side][image] = OURS if ours else record.path.name
            del splits['train'][image]
    if ours:
        _join_augmented_copies(splits, images, photos)
        for image in _hold_out(splits, images, photos, classes, recorded):
            splits['val'][image] = OURS
            del splits['train'][image]

    barred = (*splits['val'], *splits['test'], *stated.unused)
    held_out = {photos[images[image].digest] for image in barred if image in images}
    for image in [each for each in splits['train'] if photos[images[each].digest] in held_out]:
        annotations.findings[LEAKED].append(image.name)
        del splits['train'][image]
    placed = held_out | {photos[images[image].digest] for image in splits['train']}
    strays = (each for each in stated.strays if each in images)
    # A folder of copies, from which the splits were filled, leaves nothing in doubt.
    _ask_about(annotations, [each for each in strays if photos[images[each].digest] not in placed])
    for split in ('train', 'test', 'val'):
        for image in splits[split]:
            if split != 'test' or image not in splits['val']:
                record.set(images[image], split)
    annotations.items = _assign(annotations.items, splits)
    return {split: list(dict.fromkeys(members.values())) for split, members in splits.items()}


def _ask_about(annotations: Annotations, strays: list[Path]) -> None:
    if strays:
        annotations.findings[UNSETTLED] += [each.name for each in strays]
        folders = list(dict.fromkeys(each.parent for each in strays))
        annotations.questions.append(
            f'{len(strays):,} labelled images, in {abbreviate(folders)}, lie beside the training '
            f'split and in no other that is understood. {SPLIT_FLAGS}'
        )


def _join_augmented_copies(
    splits: Mapping[str, Mapping[Path, str]],
    images: Mapping[Path, Fingerprint],
    photos: DisjointSet,
) -> None:
    first: dict[tuple[Path, str], str] = {}
    for image in (*splits['train'], *splits['val']):
        if COPY_MARK in image.name:
            key, digest = (image.parent, image.name.partition(COPY_MARK)[0]), images[image].digest
            photos.merge(first.setdefault(key, digest), digest)


def _hold_out(
    splits: Mapping[str, Mapping[Path, str]],
    images: Mapping[Path, Fingerprint],
    photos: DisjointSet,
    classes: Mapping[Path, set],
    recorded: Mapping[str, str],
) -> list[Path]:
    """The new training images that go to validation, so that it has a fifth of each class.

    They are taken by their digests, so that neither names nor the machine matter.
    """
    files: dict[str, list[Path]] = defaultdict(list)
    for image in (*splits['train'], *splits['val']):
        files[photos[images[image].digest]].append(image)
    tested = {photos[images[image].digest] for image in splits['test']}
    shown = {
        photo: set().union(*(classes[each] for each in copies)) or {None}
        for photo, copies in files.items()
        if photo not in tested
    }
    totals = Counter(name for names in shown.values() for name in names)

    def rarity(name: Any) -> tuple[int, str]:
        return totals[name], str(name)

    # A photo counts for the rarest class that it shows.
    strata: dict[Any, list[str]] = defaultdict(list)
    for photo in sorted(shown, key=lambda each: min(images[i].digest for i in files[each])):
        strata[min(shown[photo], key=rarity)].append(photo)
    sides = {photo: {recorded.get(images[i].digest) for i in files[photo]} for photo in shown}
    held = {photo for photo in shown if 'val' in sides[photo]}
    validated = {name for photo in held for name in shown[photo]}
    spare = [photo for each in strata.values() for photo in each if sides[photo] == {None}]
    owed = 0.0  # what rounding has left, so that many small classes add up to a fifth
    for name in sorted(strata, key=rarity):
        owed += VAL_FRACTION * len(strata[name]) - len(held.intersection(strata[name]))
        fresh = [photo for photo in strata[name] if sides[photo] == {None}]
        count = min(max(round(owed), name not in validated), totals[name] - 1, len(fresh))
        held.update(fresh[:count])
        validated.update(each for photo in fresh[:count] for each in shown[photo])
        owed = min(max(owed - count, -0.5), 0.5)
    if not held and len(spare) > 1:  # no class is shown twice
        held.add(spare[0])
    return [i for photo in sorted(held) for i in files[photo] if images[i].digest not in recorded]


def _assign(items: list[Sample], splits: Mapping[str, Mapping[Path, str]]) -> list[Sample]:
    """Where the files of two splits label an image, each split takes its own file's labels."""
    chosen: dict[tuple[Path, str], Sample] = {}
    for item in items:
        for split, members in splits.items():
            if item.image in members and (
                item.stated == split or (item.image, split) not in chosen
            ):
                chosen[item.image, split] = replace(item, split=split)
    return list(chosen.values())
