"""Prepares photos for `pretrain`: small copies, without those that resemble a scored image.

python benchmarks/photo_pool.py OUT SOURCE... --scored FOLDER...

A copy is named after its pixels, so a photo that two sources hold is kept once.
"""

import argparse
import hashlib
from pathlib import Path

import numpy as np
from PIL import Image

from lct_mm.datasets.images import images_under

SHORT_SIDE, MIN_SIDE, QUALITY = 208, 64, 60
#: The correlation of two thumbnails' edges, above which they count as one photo.
THUMBNAIL, ALIKE = (16, 16), 0.85


def shrunk(path: Path, side: int) -> Image.Image | None:
    try:
        with Image.open(path) as photo:
            photo.draft('RGB', (side, side))
            scale = min(side / min(photo.size), 1)
            size = round(photo.width * scale), round(photo.height * scale)
            return photo.convert('RGB').resize(size, Image.Resampling.BICUBIC)
    except OSError as error:
        print(f'Skipping {path}: {error}')
        return None


def edges(photo: Image.Image) -> np.ndarray:
    grey = np.asarray(photo.convert('L').resize(THUMBNAIL, Image.Resampling.BOX), np.float32)
    steps = np.concatenate([np.diff(grey, axis=axis).ravel() for axis in (0, 1)])
    return steps / (np.linalg.norm(steps) + 1e-6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('out', type=Path)
    parser.add_argument('sources', nargs='+', type=Path)
    parser.add_argument('--scored', nargs='+', type=Path, required=True)
    args = parser.parse_args()
    paths = (path for folder in args.scored for path in images_under(folder))
    scored = np.stack([edges(photo) for path in paths if (photo := shrunk(path, 64))])
    args.out.mkdir(parents=True, exist_ok=True)
    for source in args.sources:
        kept = alike = 0
        for path in images_under(source):
            if not (photo := shrunk(path, SHORT_SIDE)) or min(photo.size) < MIN_SIDE:
                continue
            if (scored @ edges(photo)).max() > ALIKE:
                alike += 1
                continue
            name = hashlib.sha256(photo.tobytes()).hexdigest()[:16]
            if not (copy := args.out / f'{name}.webp').exists():
                photo.save(copy, quality=QUALITY, method=2)
                kept += 1
        print(f'{source}: kept {kept:,}, and left out {alike} like a scored image', flush=True)


if __name__ == '__main__':
    main()
