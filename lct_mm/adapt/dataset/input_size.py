"""Chooses the side of the model's input for a user's dataset."""

import math
from collections import defaultdict

import numpy as np
from mmengine import Config

from ...common.errors import InputError
from ...configuration import image_size
from ...datasets.custom.manifest import Manifest
from ...tasks import DETECTION, get_task

#: In pixels of the input: a class whose median object is smaller than the first cannot be seen,
#: and at the second it can.
INVISIBLE, VISIBLE = 5, 10


def median_sides(data: Manifest) -> tuple[int, int]:
    """Return the median short side and the median long side of the images."""
    short, long = np.median(np.sort([sample.size or () for sample in data.samples], axis=1), axis=0)
    return round(short), round(long)


def choose_side(cfg: Config, data: Manifest, given: int | None) -> int:
    """Return the given side, or one that follows the images up to the config's own."""
    task, own = get_task(cfg), image_size.training_side(cfg)
    if given:
        image_size.check_side(cfg, given)
        return given
    side = min(own, 32 * max(2, round(task.input_side(*median_sides(data)) / 32)))
    side = max(side, image_size.smallest_side(cfg))
    anchors = (
        cfg.model.get('bbox_head', {}).get('anchor_generator', {}) if task is DETECTION else {}
    )
    if 'basesize_ratio_range' in anchors:  # which hold for one size only
        side = own
    if task is DETECTION:
        _check_visible(data, side)
    return side


def _check_visible(data: Manifest, side: int) -> None:
    fractions = defaultdict(list)
    for sample in data.of('train'):
        for name, (left, top, right, bottom), *_ in sample.instances:
            fractions[name].append(
                math.sqrt((right - left) * (bottom - top) / math.prod(sample.size or ()))
            )
    name, fraction = min(
        ((n, np.median(f)) for n, f in fractions.items()), key=lambda pair: pair[1]
    )
    full_side = math.sqrt(math.prod(median_sides(data)))
    if fraction * side < INVISIBLE and side < 0.75 * full_side:
        needed = 32 * math.ceil(min(VISIBLE / fraction, full_side) / 32)
        raise InputError(
            f'At an input of {side} pixels, objects of the class {name!r} would be about '
            f'{fraction * side:.0f} pixels wide, too small to find. Pass --image-size {needed}, '
            f'which needs more memory, or --image-size {side} to go on without them.'
        )
