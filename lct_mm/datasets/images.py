"""Loads an image in the frame that its labels were drawn in, or says why it cannot."""

import logging
from pathlib import Path

import cv2
import numpy as np
import torch
from mmcv.transforms import LoadImageFromFile
from mmengine import fileio
from mmengine.dist import is_main_process
from mmengine.logging import MMLogger, print_log

from ..errors import InputError, abbreviate
from .decoding import IMAGE_ERRORS as IMAGE_ERRORS
from .decoding import READABLE_SUFFIXES, all_bands, frames, open_image, render
from .listing import PASSED_OVER, suffix_of, walk

#: The formats that OpenCV also writes.
IMAGE_SUFFIXES = ('.jpg', '.jpeg', '.png', '.bmp', '.tif', '.tiff', '.webp')

DATA_ROOT_REMEDY = "Pass the dataset's folder as --data-root, or correct the path in the config."

#: Training skips this many unreadable images, or this fraction of the set if that is more.
MAX_SKIPPED, MAX_SKIPPED_FRACTION = 3, 0.01


def images_under(
    folder: Path, suffixes: tuple[str, ...] = (), passed_over: list[Path] | None = None
) -> list[Path]:
    """The images in a folder and below, and the files with these other ``suffixes``, sorted.

    What else may have been an image is named in the log, or added to ``passed_over``.
    """
    wanted, others = READABLE_SUFFIXES.union(suffixes), list[Path]()
    listed = walk(folder, others)
    found = [
        parent / name for parent, names in listed for name in names if suffix_of(name) in wanted
    ]
    others = [each for each in others if each.suffix.lower() not in wanted]
    if passed_over is None:
        warn_of_passed_over(others)
    else:
        passed_over += others
    return sorted(found, key=str)


def warn_of_passed_over(paths: list[Path]) -> None:
    if paths:
        message = f'{len(paths):,} {PASSED_OVER}: {abbreviate(paths, 10)}.'
        print_log(message, 'current', logging.WARNING)


def read_image(
    path: str | Path,
    size: tuple[int, int] | None = None,
    color_type: str = 'color',
    *,
    max_side: int | None = None,
    content: bytes | None = None,
) -> np.ndarray:
    """An image as BGR: upright, unless only its stored pixels have the (height, width) given.

    ``color_type`` is mmcv's. An image longer than ``max_side`` is shrunk to that as it is decoded.
    """
    with open_image(path, content) as image:
        if color_type == 'unchanged':
            pixels = all_bands(image)
            check_size(path, [pixels.shape[:2]], size)
            return pixels
        sizes = frames(image)
        check_size(path, sizes, size)
        upright = 'ignore_orientation' not in color_type
        if size and len(set(sizes)) > 1:
            upright = size == sizes[0]
        height, width = sizes[0 if upright else -1]
        scale = (max_side or np.inf) / max(height, width)
        small = (max(1, round(height * scale)), max(1, round(width * scale))) if scale < 1 else None
        shown = render(image, path, upright, small)
        if color_type.startswith('grayscale'):
            return np.array(shown.convert('L'))
        code = cv2.COLOR_GRAY2BGR if shown.mode == 'L' else cv2.COLOR_RGB2BGR
        return cv2.cvtColor(np.asarray(shown), code)


def check_size(path: str | Path, sizes: list, labelled: tuple[int, int] | None) -> None:
    """Check that one of an image's frames has the height and width that its labels state."""
    if labelled and labelled not in sizes:
        raise InputError(
            f'{path} is {sizes[0][1]}×{sizes[0][0]}, but its labels are for '
            f'{labelled[1]}×{labelled[0]}. Restore the labelled image, or correct the labels.'
        )


def skip_limit(length: int) -> int:
    return max(MAX_SKIPPED, int(MAX_SKIPPED_FRACTION * length))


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
        self.limit = skip_limit(length)
        # In shared memory, so that the loader's worker processes keep one tally.
        self.skipped = torch.zeros(length, dtype=torch.bool).share_memory_() if training else None

    def __call__(self, sample: dict) -> dict | None:
        try:
            return self._load(sample)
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

    def _load(self, sample: dict) -> dict:
        path, stock, content = sample['img_path'], self.stock, None
        if stock.backend_args or stock.file_client_args or '://' in str(path):
            try:
                content = (
                    fileio.FileClient.infer_client(stock.file_client_args, path).get(path)
                    if stock.file_client_args
                    else fileio.get(path, stock.backend_args)
                )
            except OSError as error:
                raise InputError(f'{path} cannot be opened: {error}.') from error
        image = read_image(path, _labelled_size(sample), stock.color_type, content=content)
        sample['img'] = image.astype(np.float32) if stock.to_float32 else image
        sample['img_shape'] = sample['ori_shape'] = image.shape[:2]
        return sample


def _labelled_size(sample: dict) -> tuple[int, int] | None:
    """The (height, width) that the annotation states, or else that of its mask."""
    height, width = (int(sample.get(side) or 0) for side in ('height', 'width'))
    if height > 0 and width > 0:  # some tools write 0 or -1 for unknown
        return height, width
    if (path := sample.get('seg_map_path')) and path.endswith('.png') and Path(path).is_file():
        with open_image(path) as mask:
            return mask.height, mask.width
    return None
