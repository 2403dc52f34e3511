"""The pipeline steps that load an image."""

import logging
from pathlib import Path

import numpy as np
import torch
from mmcv.transforms import LoadImageFromFile
from mmengine import fileio
from mmengine.dist import is_main_process
from mmengine.logging import MMLogger

from ..common.errors import InputError
from .decoding import open_image
from .image_reader import ImageReader
from .images import skip_limit


class ImageLoader(LoadImageFromFile):
    """``LoadImageFromFile`` with this package's decoder.

    Any OpenMMLab tool builds this class for a step with ``imdecode_backend='lct_mm'``.
    """

    def transform(self, results: dict) -> dict | None:
        """Add the image to a sample. With ``ignore_empty``, an unreadable image gives None."""
        try:
            return load_image(self, results)
        except InputError:
            if self.ignore_empty:
                return None
            raise


class CheckedLoader:
    """Wraps a pipeline's ``LoadImageFromFile``, so that errors name the unreadable image.

    Args:
        step: The wrapped step, whose options and decoder apply.
        length: The number of samples in the dataset.
        training: Whether to skip a few unreadable images. In evaluation each one is an error,
            because a score that left out images would be wrong.
    """

    def __init__(self, step: LoadImageFromFile, length: int, training: bool) -> None:
        self.step = step
        # The loggers of the other ranks show only errors.
        self.level = logging.WARNING if is_main_process() else logging.ERROR
        self.limit = skip_limit(length)
        # The flags are in shared memory, so that all dataloader workers keep one count.
        self.skipped = torch.zeros(length, dtype=torch.bool).share_memory_() if training else None

    def __call__(self, sample: dict) -> dict | None:
        """Add the image to a sample, or return None to skip an unreadable training image."""
        try:
            return load_image(self.step, sample)
        except InputError as error:
            if self.skipped is None:
                raise
            if not self.skipped[sample['sample_idx']]:
                self.skipped[sample['sample_idx']] = True
                MMLogger.get_current_instance().log(self.level, f'Skipping an image. {error}')
            if self.skipped.sum() > self.limit or self.skipped.all():
                count = int(self.skipped.sum())
                raise InputError(f'{count} training images are unusable. {error}') from error
            return None  # The dataset then draws another sample.


def load_image(step: LoadImageFromFile, sample: dict) -> dict:
    """Add ``img``, ``img_shape`` and ``ori_shape`` to a sample, using the options of ``step``.

    An unreadable image raises an ``InputError`` that names the file.
    """
    path = sample['img_path']
    content = None
    if step.backend_args or step.file_client_args or '://' in str(path):
        try:
            if step.file_client_args:
                content = fileio.FileClient.infer_client(step.file_client_args, path).get(path)
            else:
                content = fileio.get(path, step.backend_args)
        except OSError as error:
            raise InputError(f'{path} cannot be opened: {error}.') from error
    image = ImageReader.from_step(vars(step)).read(path, _labelled_size(sample), content)
    sample['img'] = image.astype(np.float32) if step.to_float32 else image
    sample['img_shape'] = sample['ori_shape'] = image.shape[:2]
    return sample


def _labelled_size(sample: dict) -> tuple[int, int] | None:
    """Return the (height, width) of a sample's annotation, or else of its PNG mask, or None."""
    height, width = (int(sample.get(side) or 0) for side in ('height', 'width'))
    if height > 0 and width > 0:  # Some tools write 0 or -1 for an unknown size.
        return height, width
    if (path := sample.get('seg_map_path')) and path.endswith('.png') and Path(path).is_file():
        with open_image(path) as mask:
            return mask.height, mask.width
    return None
