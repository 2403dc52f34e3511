"""Unlabelled photos, as a repeatable sequence of random crops."""

import hashlib
import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.logging import MMLogger
from PIL import Image, ImageOps
from torch import Tensor
from torch.utils.data import Dataset

from ..common.errors import InputError
from ..configuration.unlabelled import list_photos
from ..datasets.decoding import open_image, render

#: Fewer photos leave the last layers' fits underdetermined.
MIN_PHOTOS = 200
#: One photo in ten is held out to measure progress, up to this many in all.
MAX_HELD_OUT = 1024
#: The sequence of crops repeats after this many crops for each photo.
CROPS_PER_PHOTO = 32
#: The smallest fraction of a photo's area that is drawn for a crop.
MIN_CROP_AREA = 0.15
#: The most that a crop's width and height differ, as a ratio.
MAX_ASPECT_RATIO = 4 / 3
#: A crop is made large enough that resizing enlarges it by no more than about this factor.
MAX_ENLARGEMENT = 2
#: This many unreadable photos in a row are an error.
MAX_TRIES = 10

#: The paths of the photos, in one list for each folder.
PhotosByFolder = list[list[Path]]


def find_photos(folders: Sequence[Path]) -> tuple[PhotosByFolder, PhotosByFolder]:
    """List the photos in the folders, and return those to train on and those held out.

    The split is random, but the same in every run.
    """
    found = []
    for folder in folders:
        photos = list_photos(folder, '--photos')
        random.Random(0).shuffle(photos)
        found.append(photos)
    count = sum(map(len, found))
    if count < MIN_PHOTOS:
        raise InputError(
            f'Pretraining needs at least {MIN_PHOTOS} photos, and --photos holds {count}. '
            'Add more; they need no labels.'
        )
    max_held_out_per_folder = max(MAX_HELD_OUT // len(found), 1)
    training, held_out = [], []
    for photos in found:
        held_out_count = min(len(photos) // 10, max_held_out_per_folder)
        training.append(photos[held_out_count:])
        if held_out_count:
            held_out.append(photos[:held_out_count])
    return training, held_out


class PhotoCrops(Dataset):
    """Square RGB crops, as uint8. An index always gives the same crop.

    The folders take turns, so a small folder of good photos counts as much as a large one.

    Args:
        pool: The photos of each folder.
        size: The side of a crop, in pixels.
        seed: Chooses the crops, and the photo that each folder starts at.
        crops: The dataset's length, as a multiple of the number of photos.
    """

    def __init__(
        self, pool: PhotosByFolder, size: int, seed: int, crops: int = CROPS_PER_PHOTO
    ) -> None:
        self.pool = pool
        self.size = size
        self.seed = seed
        self.photo_count = sum(map(len, pool))
        self.length = crops * self.photo_count
        self.metainfo: dict[str, Any] = {}  # mmengine warns if a dataset lacks this.
        self.unreadable: set[Path] = set()

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Tensor:
        turn, folder = divmod(index, len(self.pool))
        photos = self.pool[folder]
        rng = random.Random(f'{self.seed} {index}')
        start = random.Random(self.seed).randrange(len(photos))
        for attempt in range(MAX_TRIES):
            path = photos[(start + turn + attempt) % len(photos)]
            if photo := self._read(path):
                return self._crop(photo, rng)
        raise InputError(
            f'{MAX_TRIES} photos in a row cannot be read, such as {path}. Remove them.'
        )

    def fingerprint(self) -> str:
        """Return a hash of the files' names and sizes, the crop size and the seed."""
        files = [[(path.name, path.stat().st_size) for path in photos] for photos in self.pool]
        return hashlib.sha256(repr((files, self.size, self.seed)).encode()).hexdigest()

    def _read(self, path: Path) -> Image.Image | None:
        """Return a photo in RGB, or None if it is unreadable. Each bad file is logged once."""
        try:
            with open_image(path) as photo:
                # This lets a large JPEG decode faster, at a lower resolution.
                photo.draft('RGB', (3 * self.size, 3 * self.size))
                return render(photo).convert('RGB')
        except InputError as error:
            if path not in self.unreadable:
                self.unreadable.add(path)
                MMLogger.get_current_instance().warning(f'Skipping a photo. {error}')
            return None

    def _crop(self, photo: Image.Image, rng: random.Random) -> Tensor:
        """Return a random region of a photo, resized and perhaps mirrored, as uint8 CHW."""
        area = photo.width * photo.height * MIN_CROP_AREA ** rng.random()
        side = max(math.sqrt(area), self.size / MAX_ENLARGEMENT)
        stretch = MAX_ASPECT_RATIO ** rng.uniform(-0.5, 0.5)
        width, height = min(side * stretch, photo.width), min(side / stretch, photo.height)
        left, top = rng.uniform(0, photo.width - width), rng.uniform(0, photo.height - height)
        box = left, top, min(left + width, photo.width), min(top + height, photo.height)
        crop = photo.resize((self.size, self.size), Image.Resampling.BICUBIC, box)
        if rng.random() < 0.5:
            crop = ImageOps.mirror(crop)
        return torch.from_numpy(np.array(crop)).permute(2, 0, 1)
