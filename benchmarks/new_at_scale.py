"""Time and peak memory of `lct-mm new` on generated COCO sets of growing size.

    python benchmarks/new_at_scale.py

The images are small, so that the bookkeeping is measured and not the JPEG decoder.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

COUNTS = (120, 12_000, 120_000)
SIDE, BOXES, CLASSES = 64, 7, 20


def write_set(root: Path, count: int) -> None:
    random = np.random.default_rng(0)
    root.mkdir()
    for index in range(count):
        pixels = random.integers(256, size=(4, 4, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((SIDE, SIDE)).save(root / f'{index}.jpg')
    boxes = random.integers(4, SIDE // 2, size=(count * BOXES, 4)).tolist()
    content = dict(
        images=[dict(id=i, file_name=f'{i}.jpg', width=SIDE, height=SIDE) for i in range(count)],
        categories=[dict(id=i, name=f'class {i}') for i in range(CLASSES)],
        annotations=[
            dict(id=i, image_id=i // BOXES, category_id=i % CLASSES, bbox=box)
            for i, box in enumerate(boxes)
        ],
    )
    (root / 'labels.json').write_text(json.dumps(content))


def main() -> None:
    for count in COUNTS:
        with tempfile.TemporaryDirectory() as folder:
            write_set(Path(folder, 'data'), count)
            command = ['new', 'ssdlite_lct_tiny_coco', '--data', 'data', '-o', 'my.py']
            start = time.perf_counter()
            child = subprocess.Popen(
                [sys.executable, '-m', 'lct_mm', *command], cwd=folder, stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit('lct-mm new failed.')
            seconds, gigabytes = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9
            print(f'{count:>7,} images  {seconds:6.1f} s  {gigabytes:.2f} GB', flush=True)


if __name__ == '__main__':
    main()
