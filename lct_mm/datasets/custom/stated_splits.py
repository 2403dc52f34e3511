"""Reconciles a dataset's statements. What they leave in doubt is not trained on."""

from dataclasses import dataclass, field
from pathlib import Path

from ..formats.annotations import LEAKED, UNLABELLED, UNSETTLED, Annotations
from ..formats.split_names import HOLDOUT
from .statements import SPLIT_FLAGS, Statement, Statements

HELD_OUT = ('val', 'test')


@dataclass
class StatedSplits:
    #: For each split, its images with where that is said. One may both validate and test.
    splits: dict[str, dict[Path, str]] = field(
        default_factory=lambda: {'train': {}, 'val': {}, 'test': {}}
    )
    #: Images of which nothing is said, in a dataset that names no training images.
    free: list[Path] = field(default_factory=list)
    #: Images that lie beside a training split, and of which nothing is said.
    strays: list[Path] = field(default_factory=list)
    #: Images that are held out and not scored. No copy of one may train.
    unused: list[Path] = field(default_factory=list)


def reconcile(statements: Statements) -> StatedSplits:
    annotations = statements.annotations
    flags, asked = statements.from_flags(), len(annotations.questions)
    flagged = {image for each in flags.splits.values() for image in each}
    others = statements.from_files()
    if 'train' in flags.splits:  # that settles which of the lists is meant
        del annotations.questions[asked:]
    for each in others:
        _drop_what_says_nothing(each, statements, alone=len(others) == 1)
    for each in others:
        _name_holdout(each, [flags, *others])

    result = StatedSplits()
    for split, members in result.splits.items():
        # The most explicit source that knows a split says what is in it.
        source = next((each for each in (flags, *others) if each.splits.get(split)), flags)
        found = source.splits[split].items()
        members.update(each for each in found if source is flags or each[0] not in flagged)
    trainer = next((each for each in (flags, *others) if each.splits.get('train')), None)
    for other in (flags, *others):
        for split in HELD_OUT:
            # A training set without a validation set beside it is the pool that others divide.
            divides = trainer is not None and not trainer.splits.get('val')
            for image, origin in other.splits[split].items():
                if image not in result.splits['train'] or (image in flagged and other is not flags):
                    continue
                claim = result.splits['train'].pop(image)
                if other is trainer:
                    annotations.findings[LEAKED].append(image.name)
                elif not (divides and image in result.splits[split]):
                    _ask(annotations, image, claim, split, origin)
    for other in (each for each in others if each is not trainer and each.splits.get('val')):
        for split in HELD_OUT:
            for image, origin in result.splits[split].items():
                doubted = image in other.splits['train'] and image not in other.splits[split]
                if doubted and image not in flagged:
                    _ask(annotations, image, other.splits['train'][image], split, origin)

    rest = [
        each for each in statements.images if not any(each in s for s in result.splits.values())
    ]
    mentioned = {i for each in others for split in HELD_OUT for i in each.splits[split]}
    if trainer is None:
        result.free = [each for each in rest if each not in mentioned]
    elif not (trainer.is_complete or trainer is flags):
        result.strays = [each for each in rest if each not in mentioned]
        rest = [each for each in rest if each in mentioned]
    result.unused = [each for each in rest if each in mentioned]
    free = set(result.free)
    annotations.findings[UNLABELLED] += [each.name for each in rest if each not in free]
    return result


def _name_holdout(statement: Statement, everything: list[Statement]) -> None:
    if images := statement.splits.pop(HOLDOUT, None):
        validated = any(each.splits.get('val', {}).keys() - images.keys() for each in everything)
        statement.splits['test' if validated else 'val'].update(images)


def _drop_what_says_nothing(statement: Statement, statements: Statements, alone: bool) -> None:
    splits, tree = statement.splits, statements.tree
    for split in (*HELD_OUT, HOLDOUT):
        # As in `train: images` with `val: images`, since YOLO demands both.
        if splits['train'] and splits[split].keys() >= splits['train'].keys():
            splits[split].clear()
        # All the labelled images lie in a folder such as `val2017`.
        elif len(splits[split]) == len(statements.images):
            has_training = any(tree.split_of(each) == 'train' for each in tree.images)
            if not (alone and has_training):
                splits[split].clear()


def _ask(annotations: Annotations, image: Path, trainer: str, split: str, origin: str) -> None:
    annotations.findings[UNSETTLED].append(image.name)
    if len(annotations.findings[UNSETTLED]) == 1:
        annotations.questions.append(
            f'{image.name} is for training by {trainer}, and for {split} by {origin}. {SPLIT_FLAGS}'
        )
