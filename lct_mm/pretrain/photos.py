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
#: The sequence repeats after this many crops a photo.
CROPS_PER_PHOTO = 32
MIN_CROP_AREA, MAX_ASPECT, MAX_ENLARGEMENT = 0.15, 4 / 3, 2
MAX_TRIES = 10

Pool = list[list[Path]]


def find_photos(folders: Sequence[Path]) -> tuple[Pool, Pool]:
    """Each folder's photos: those to train on, and those held out."""
    found = []
    for folder in folders:
        photos = list_photos(folder, '--photos')
        random.Random(0).shuffle(photos)
        found.append(photos)
    if (count := sum(map(len, found))) < MIN_PHOTOS:
        raise InputError(
            f'Pretraining needs at least {MIN_PHOTOS} photos, and --photos holds {count}. '
            'Add more; they need no labels.'
        )
    cuts = [min(len(photos) // 10, max(MAX_HELD_OUT // len(found), 1)) for photos in found]
    training = [photos[cut:] for photos, cut in zip(found, cuts, strict=True)]
    return training, [photos[:cut] for photos, cut in zip(found, cuts, strict=True) if cut]


class PhotoCrops(Dataset):
    """Square RGB crops, as uint8. An index always gives the same crop.

    The folders take turns, so a small folder of good photos counts as much as a large one.
    """

    def __init__(self, pool: Pool, size: int, seed: int, crops: int = CROPS_PER_PHOTO) -> None:
        self.pool, self.size, self.seed = pool, size, seed
        self.photo_count = sum(map(len, pool))
        self.length = crops * self.photo_count
        self.metainfo: dict[str, Any] = {}  # mmengine warns of a dataset without one
        self.unreadable: set[Path] = set()

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Tensor:
        turn, folder = divmod(index, len(self.pool))
        photos, rng = self.pool[folder], random.Random(f'{self.seed} {index}')
        start = random.Random(self.seed).randrange(len(photos))
        for attempt in range(MAX_TRIES):
            path = photos[(start + turn + attempt) % len(photos)]
            if photo := self._read(path):
                return self._crop(photo, rng)
        raise InputError(
            f'{MAX_TRIES} photos in a row cannot be read, such as {path}. Remove them.'
        )

    def fingerprint(self) -> str:
        """Changes whenever the crops may."""
        files = [[(path.name, path.stat().st_size) for path in photos] for photos in self.pool]
        return hashlib.sha256(repr((files, self.size, self.seed)).encode()).hexdigest()

    def _read(self, path: Path) -> Image.Image | None:
        try:
            with open_image(path) as photo:
                photo.draft('RGB', (3 * self.size, 3 * self.size))  # decodes a large JPEG faster
                return render(photo).convert('RGB')
        except InputError as error:
            if path not in self.unreadable:
                self.unreadable.add(path)
                MMLogger.get_current_instance().warning(f'Skipping a photo. {error}')
            return None

    def _crop(self, photo: Image.Image, rng: random.Random) -> Tensor:
        area = photo.width * photo.height * MIN_CROP_AREA ** rng.random()
        side = max(math.sqrt(area), self.size / MAX_ENLARGEMENT)
        stretch = MAX_ASPECT ** rng.uniform(-0.5, 0.5)
        width, height = min(side * stretch, photo.width), min(side / stretch, photo.height)
        left, top = rng.uniform(0, photo.width - width), rng.uniform(0, photo.height - height)
        box = left, top, min(left + width, photo.width), min(top + height, photo.height)
        crop = photo.resize((self.size, self.size), Image.Resampling.BICUBIC, box)
        if rng.random() < 0.5:
            crop = ImageOps.mirror(crop)
        return torch.from_numpy(np.array(crop)).permute(2, 0, 1)
