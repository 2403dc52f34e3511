"""Records of the problems that are found in a dataset, and their wording for the report."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from ...common.errors import abbreviate
from ..listing import PASSED_OVER_MESSAGE


class FindingKind(Enum):
    """The kinds of problem. Each value is the report's sentence, which follows a count."""

    MISSING = 'images are missing'
    UNREADABLE = 'images or masks cannot be used'
    UNKNOWN_CLASS = 'class names are unknown'
    OUT_OF_RANGE = 'masks hold values out of range (see --ignore-label and --classes)'

    CLIPPED = 'boxes reach outside their image, and are clipped'
    EMPTY = 'boxes have no size inside their image, and are left out'
    ROTATED = 'boxes are rotated, and each becomes the upright box around it'
    NO_AREA = 'shapes are points or lines, and are left out'
    NO_OUTLINE = 'objects have only a box, whose pixels are neither learned nor scored'
    IGNORED = 'objects are marked as crowds or as difficult, and are neither learned nor scored'
    BLURRED = 'masks are black and white with grey edges, which go to the nearer of the two'
    SCALED = 'masks have the shape of their image at another size, and are scaled to it'
    BACKGROUND = 'images have no label file, and count as showing no object'
    UNLABELLED = 'images have no labels, and are left out'
    ORPHAN = 'label files or lists are left out, because their images are missing'
    OTHER_FILE = PASSED_OVER_MESSAGE
    NO_SPLIT = 'images are in no split, and are left out'
    LEAKED = 'images are in two splits, and are left out of training'
    TRAINED_ON = 'images were trained on, and are not scored'
    CLIP = 'sequences of images look like video clips, and are not split frame by frame'
    TWO_CLASSES = 'photos are in two classes'
    ALIKE = 'pairs of class names are alike, and are taken as two classes'


class Finding(NamedTuple):
    """One problem in a dataset."""

    kind: FindingKind
    #: The affected file, relative to the dataset's folder.
    file: str
    #: The affected object or value in the file, or the reason why the file cannot be used.
    detail: str = ''
    #: The label file that refers to the affected file.
    source: str = ''
    #: The split that is affected, if it is known.
    split: str | None = None

    def __str__(self) -> str:
        if self.kind is FindingKind.UNREADABLE:
            return self.detail.rstrip('.')
        place = f'{self.file} ({self.source})' if self.source else self.file
        return ' in '.join(filter(None, (self.detail, place)))


def describe(findings: Iterable[Finding], limit: int = 3) -> list[str]:
    """Return one sentence for each kind of finding, with a count and up to ``limit`` examples."""
    by_kind: dict[FindingKind, list[Finding]] = {kind: [] for kind in FindingKind}
    for finding in findings:
        by_kind[finding.kind].append(finding)
    return [
        f'{len(found):,} {kind.value}: {abbreviate(found, limit)}.'
        for kind, found in by_kind.items()
        if found
    ]
