"""Takes out of a recipe each augmentation that could change what a label says.

A flip turns `left` into `right`. A change of colour turns `ripe` into `unripe`. A crop can cut the
defect off a classifier's image. Boxes and masks follow a crop, so their tasks keep it.
"""

import re
from collections.abc import Collection
from typing import Any

from ...common.config_tree import walk

#: For each value of ``--augment``, the types of the transforms that it keeps.
KINDS = {
    'flip': re.compile('Flip'),
    'colour': re.compile(
        'PhotoMetric|HSV|Color|Lighting|Grayscale|Solarize|Invert|Posterize|Equalize|Brightness'
        '|Contrast|Gamma'
    ),
    # These turn or hide a part of the image, or draw from all kinds.
    'all': re.compile('(Rand|Auto)Augment|Albu|Rotat|Erasing|Cut[Oo]ut'),
}


def is_wanted(kind: str, augment: Collection[str]) -> bool:
    return kind in augment or 'all' in augment


def safe_steps(pipeline: list[Any], augment: Collection[str]) -> list[Any]:
    """Return the steps that are safe for any labels, and those of the kinds in ``augment``."""
    unwanted = [pattern for kind, pattern in KINDS.items() if not is_wanted(kind, augment)]
    steps = [s for s in pipeline if not any(p.search(str(s['type'])) for p in unwanted)]
    if not is_wanted('flip', augment):
        for step in walk(steps):
            if str(step.get('type')).endswith('MixUp'):
                step['flip_ratio'] = 1.0  # mmdet flips the second image if a draw exceeds this
    return steps
