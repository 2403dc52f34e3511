"""Removes from a pipeline each augmentation that could make a label wrong.

A flip turns `left` into `right`. A change of colour turns `ripe` into `unripe`. A crop can cut the
defect out of a classifier's image. Boxes and masks are cropped together with their image, so
detection and segmentation keep their crops.
"""

import re
from collections.abc import Collection
from typing import Any

from ...common.config_tree import walk

#: For each value of ``--augment``, a pattern for the types of the transforms that it keeps.
TRANSFORM_PATTERNS = {
    'flip': re.compile('Flip'),
    'colour': re.compile(
        'PhotoMetric|HSV|Color|Lighting|Grayscale|Solarize|Invert|Posterize|Equalize|Brightness'
        '|Contrast|Gamma'
    ),
    # These transforms rotate the image, hide a part of it, or choose among all kinds of change.
    'all': re.compile('(Rand|Auto)Augment|Albu|Rotat|Erasing|Cut[Oo]ut'),
}


def is_wanted(kind: str, augment: Collection[str]) -> bool:
    """Return True if the values of ``--augment`` allow this kind of augmentation."""
    return kind in augment or 'all' in augment


def remove_unsafe_steps(pipeline: list[Any], augment: Collection[str]) -> list[Any]:
    """Return the steps that are safe for any labels, or whose kind ``augment`` allows.

    Unless flips are allowed, the flip inside a MixUp step is also switched off, in place.
    """
    unwanted = [
        pattern for kind, pattern in TRANSFORM_PATTERNS.items() if not is_wanted(kind, augment)
    ]
    steps = [
        step
        for step in pipeline
        if not any(pattern.search(str(step['type'])) for pattern in unwanted)
    ]
    if not is_wanted('flip', augment):
        for step in walk(steps):
            if str(step.get('type')).endswith('MixUp'):
                # mmdet flips the second image if a random number in [0, 1) exceeds this ratio.
                step['flip_ratio'] = 1.0
    return steps
