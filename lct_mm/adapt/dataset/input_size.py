"""Chooses the side of the model's input for a user's dataset."""

import math
from collections import defaultdict

import numpy as np
from mmengine import Config

from ...common.errors import InputError
from ...configuration import image_size
from ...datasets.custom.manifest import Manifest
from ...tasks import get_task

#: A class cannot be detected if its median object is narrower than this, in pixels of the input.
MIN_OBJECT_SIDE = 5
#: The input size that is then recommended makes the median object this many pixels wide.
RECOMMENDED_OBJECT_SIDE = 10


def median_sides(data: Manifest) -> tuple[int, int]:
    """Return the median short side and the median long side of the images."""
    sorted_sides = np.sort([sample.size or () for sample in data.samples], axis=1)
    short, long = np.median(sorted_sides, axis=0)
    return round(short), round(long)


def choose_side(cfg: Config, data: Manifest, given: int | None) -> int:
    """Return the side of the training input, in pixels.

    A ``given`` side is checked and returned. Otherwise the side follows the size of the images,
    up to the config's own side, and an error is raised if objects would be too small to detect.
    """
    task = get_task(cfg)
    config_side = image_size.training_side(cfg)
    if given:
        image_size.check_side(cfg, given)
        return given
    ideal_side = task.input_side(*median_sides(data))
    side = min(config_side, 32 * max(2, round(ideal_side / 32)))
    side = max(side, image_size.smallest_side(cfg))
    if task.predicts_boxes:
        anchors = cfg.model.get('bbox_head', {}).get('anchor_generator', {})
        if 'basesize_ratio_range' in anchors:
            # SSD defines such anchors for one input size only.
            side = config_side
        _check_objects_visible(data, side)
    return side


def _check_objects_visible(data: Manifest, side: int) -> None:
    """Raise if the objects of some class would be too small to detect at this input side.

    Nothing is raised if the side is near the images' full size, since a larger one adds no detail.
    """
    # An object's relative side is the square root of the fraction of the image that its box covers.
    relative_sides = defaultdict(list)
    for sample in data.of('train'):
        image_area = math.prod(sample.size or ())
        for instance in sample.instances:
            left, top, right, bottom = instance.box
            box_area = (right - left) * (bottom - top)
            relative_sides[instance.name].append(math.sqrt(box_area / image_area))
    medians = {name: np.median(sides) for name, sides in relative_sides.items()}
    smallest_class = min(medians, key=lambda name: medians[name])
    relative_side = medians[smallest_class]

    full_side = math.sqrt(math.prod(median_sides(data)))
    if relative_side * side < MIN_OBJECT_SIDE and side < 0.75 * full_side:
        needed = 32 * math.ceil(min(RECOMMENDED_OBJECT_SIDE / relative_side, full_side) / 32)
        raise InputError(
            f'At an input of {side} pixels, objects of the class {smallest_class!r} would be about '
            f'{relative_side * side:.0f} pixels wide, too small to find. Pass --image-size '
            f'{needed}, which needs more memory, or --image-size {side} to go on without them.'
        )
