"""Loads an image in the frame that its labels were drawn in, or says why it cannot."""

import copy
import logging
import os
from pathlib import Path

import cv2
import numpy as np
import torch
from mmcv.transforms import LoadImageFromFile
from mmengine.dist import is_main_process
from mmengine.logging import MMLogger
from PIL import Image

from ..errors import InputError, as_input_error

IMAGE_SUFFIXES = ('.jpg', '.jpeg', '.png', '.bmp', '.tif', '.tiff', '.webp')

DATA_ROOT_REMEDY = "Pass the dataset's folder as --data-root, or correct the path in the config."

#: What Pillow raises for a file that is cut short, is no image, or is implausibly large.
IMAGE_ERRORS = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)

#: For each way of decoding, the one that treats the EXIF orientation the other way.
OTHER_FRAME = {
    'color': 'color_ignore_orientation',
    'color_ignore_orientation': 'color',
    'grayscale': 'grayscale_ignore_orientation',
    'grayscale_ignore_orientation': 'grayscale',
}

#: Training skips this many unreadable images, or this fraction of the set if that is more.
MAX_SKIPPED, MAX_SKIPPED_FRACTION = 3, 0.01


def images_under(folder: Path) -> list[Path]:
    """The images in a folder and below, sorted, without hidden and stray files."""
    found = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith('.')]
        found += [
            Path(parent, name)
            for name in files
            if name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith('.')
        ]
    return sorted(found, key=str)


def read_image(
    path: str | Path, size: tuple[int, int] | None = None, color_type: str = 'color'
) -> np.ndarray:
    """An image as BGR: upright, unless only its stored pixels have the (height, width) given."""
    return _load(LoadImageFromFile(color_type=color_type), {'img_path': str(path)}, size)['img']


class CheckedLoader:
    """Takes the place of a pipeline's ``LoadImageFromFile``, and keeps its options.

    Args:
        stock: The loader that it replaces.
        length: The number of samples in the dataset.
        training: Skip a few unreadable images. A score that left any out would be wrong.
    """

    def __init__(self, stock: LoadImageFromFile, length: int, training: bool) -> None:
        self.stock = stock
        self.level = logging.WARNING if is_main_process() else logging.ERROR  # or it is not shown
        self.limit = max(MAX_SKIPPED, int(MAX_SKIPPED_FRACTION * length))
        # In shared memory, so that the loader's worker processes keep one tally.
        self.skipped = torch.zeros(length, dtype=torch.bool).share_memory_() if training else None

    def __call__(self, sample: dict) -> dict | None:
        try:
            return _load(self.stock, sample, _labelled_size(sample))
        except InputError as error:
            if self.skipped is None:
                raise
            if not self.skipped[sample['sample_idx']]:
                self.skipped[sample['sample_idx']] = True
                MMLogger.get_current_instance().log(self.level, f'Skipping an image. {error}')
            if self.skipped.sum() > self.limit or self.skipped.all():
                count = int(self.skipped.sum())
                raise InputError(f'{count} training images are unusable. {error}') from error
            return None  # the dataset draws another sample


def _load(loader: LoadImageFromFile, sample: dict, size: tuple[int, int] | None) -> dict:
    loaded = _decode(loader, sample)
    found = loaded['img'].shape[:2]
    if size is None or found == size:
        return loaded
    if found[::-1] == size and loader.color_type in OTHER_FRAME:
        other = copy.copy(loader)
        other.color_type = OTHER_FRAME[loader.color_type]
        loaded = _decode(other, sample)
        if loaded['img'].shape[:2] == size:
            return loaded
    raise InputError(
        f'{sample["img_path"]} is {found[1]}×{found[0]}, but its labels are for '
        f'{size[1]}×{size[0]}. Restore the labelled image, or correct the labels.'
    )


def _decode(loader: LoadImageFromFile, sample: dict) -> dict:
    problem = f'{sample["img_path"]} is empty, truncated or not an image. Replace or remove it.'
    try:
        loaded = loader(sample)
    except OSError as error:
        raise InputError(f'{sample["img_path"]} cannot be opened: {error.strerror}.') from error
    except (cv2.error, AssertionError, AttributeError) as error:  # mmcv's, if nothing is decoded
        raise InputError(problem) from error
    if loaded is None:
        raise InputError(problem)
    return loaded


def _labelled_size(sample: dict) -> tuple[int, int] | None:
    """The (height, width) that the annotation states, or else that of its mask."""
    if sample.get('height') and sample.get('width'):  # some tools write 0 for unknown
        return int(sample['height']), int(sample['width'])
    if (path := sample.get('seg_map_path')) and path.endswith('.png') and Path(path).is_file():
        with (
            as_input_error(IMAGE_ERRORS, f'{path} cannot be read', 'Replace it.'),
            Image.open(path) as mask,
        ):
            return mask.height, mask.width
    return None
