"""Checks every mask of a segmentation set, as its pipeline will read it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from ..common.config_tree import leaf_datasets
from ..common.errors import InputError, abbreviate
from ..common.process import usable_cores
from .decoding import frames, open_image
from .voc import IGNORE_INDEX

#: The pipeline steps that load a mask.
MASK_LOADERS = ('LoadAnnotations', 'LcTLoadMask')


def check_masks(dataset: Any, num_classes: int, ignore_index: int) -> None:
    """Raise an ``InputError`` for masks that are unreadable, mis-sized or hold unknown labels."""
    allowed = {*range(num_classes), ignore_index}
    for source in leaf_datasets(dataset):
        steps = getattr(getattr(source, 'pipeline', None), 'transforms', ())
        load = next((step for step in steps if type(step).__name__ in MASK_LOADERS), None)
        if load is None or getattr(load, 'backend_args', None):
            continue
        if getattr(source, 'checks_its_masks', False) and ignore_index == IGNORE_INDEX:
            continue
        samples = map(source.get_data_info, range(len(source)))
        with ThreadPoolExecutor(usable_cores()) as pool:
            found = pool.map(
                lambda sample, load=load: _describe_fault(sample, load, allowed), samples
            )
            faults = list(filter(None, found))
        if faults:
            raise InputError(f'{len(faults)} of {len(source)} masks are unusable. {faults[0]}')


def _describe_fault(sample: dict, load: Callable[[dict], dict], allowed: set[int]) -> str | None:
    """Load a sample's mask, and return a sentence about its fault, or None if it has none."""
    path = sample.get('seg_map_path')
    if path is None or '://' in path:
        return None
    if not Path(path).is_file():
        return f'{path} is missing. Restore it, or take its image out of the list.'
    try:
        mask = load(sample)['gt_seg_map']
    except (OSError, SyntaxError):  # Pillow raises SyntaxError for a broken PNG.
        return f'{path} is truncated or not an image. Replace it.'
    if mask.ndim != 2:
        return f'{path} is read as colours. Save one label a pixel, as a grey or palette PNG.'
    if unknown := sorted(set(np.flatnonzero(np.bincount(mask.ravel())).tolist()) - allowed):
        return (
            f'{path} holds {abbreviate(unknown)}, which the head neither predicts nor ignores. '
            "Correct the mask, or the head's num_classes or ignore_index."
        )
    sizes = _image_sizes(sample['img_path'])
    if sizes and mask.shape[::-1] not in sizes:
        return (
            f'{path} is {mask.shape[1]}×{mask.shape[0]}, but its image is '
            f'{sizes[0][0]}×{sizes[0][1]}. Export both at one size.'
        )
    return None


def _image_sizes(path: str) -> list[tuple[int, int]]:
    """Return each (width, height) in which an image can be loaded: upright, and as stored.

    The list is empty for an unreadable image, which the image loader reports later.
    """
    try:
        with open_image(path) as image:
            return [size[::-1] for size in frames(image)]
    except InputError:
        return []
