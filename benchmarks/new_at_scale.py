"""Times `lct-mm new` on generated photos of 640×480 with YOLO labels, and again with its cache.

python benchmarks/new_at_scale.py PHOTOS SCRATCH 1000 10000
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from lct_mm.datasets.image_reader import ImageReader
from lct_mm.datasets.images import images_under

HEIGHT, WIDTH = 480, 640


def extend_dataset(photos: list[np.ndarray], root: Path, count: int) -> None:
    """Each image is a crop of a mosaic of real photos, so that it costs as much to decode."""
    for folder in ('images', 'labels'):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for index in range(len(list((root / 'labels').iterdir())), count):
        rng = np.random.default_rng(index)
        a, b, c, d = (photos[each] for each in rng.integers(len(photos), size=4))
        y, x = rng.integers(HEIGHT), rng.integers(WIDTH)
        rows = [np.hstack([a[y:, x:], b[y:, :x]]), np.hstack([c[:y, x:], d[:y, :x]])]
        cv2.imwrite(
            str(root / f'images/{index}.jpg'), np.vstack(rows), [cv2.IMWRITE_JPEG_QUALITY, 85]
        )
        boxes = (' '.join(f'{v:.4f}' for v in rng.uniform(0.2, 0.4, 4)) for _ in range(5))
        text = ''.join(f'{rng.integers(10)} {box}\n' for box in boxes)
        (root / f'labels/{index}.txt').write_text(text)


def time_new(root: Path, folder: str) -> str:
    command = [
        'new',
        'ssdlite_lct_tiny_coco',
        '--data',
        root,
        '-o',
        f'{folder}/my.py',
        '--overwrite',
    ]
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, '-m', 'lct_mm', *map(str, command)],
        stdout=subprocess.DEVNULL,
        env={**os.environ, 'XDG_CACHE_HOME': folder},
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit('`new` failed.')
    cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - start
    return f'{cpu:.0f} s of CPU, {wall:.0f} s in all, {usage.ru_maxrss / 2**20:.2f} GB'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('photos', type=Path, help='a folder of a few dozen real photos')
    parser.add_argument('scratch', type=Path, help='a folder for the dataset')
    parser.add_argument('counts', type=int, nargs='+')
    args = parser.parse_args()
    photos = [
        cv2.resize(ImageReader().read(each), (WIDTH, HEIGHT)) for each in images_under(args.photos)
    ]
    for count in sorted(args.counts):
        extend_dataset(photos, args.scratch, count)
        with tempfile.TemporaryDirectory() as folder:
            for run in ('first', 'again'):
                print(f'{count:,} photos, {run}: {time_new(args.scratch, folder)}', flush=True)


if __name__ == '__main__':
    main()
