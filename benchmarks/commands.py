"""Times each command as a whole process, on a small generated input and one ten times as large.

python benchmarks/commands.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lct_mm.datasets.synthetic.layouts import write_coco, write_voc_and_sbd

IMAGES = 16
SHORT = '--epochs 1 --image-size 128'
#: In order, since each may need what an earlier one wrote. The last ones read no images.
COMMANDS = (
    'new ssdlite_focus_lct_tiny_coco --data coco -o my.py',
    f'train my.py {SHORT}',
    'test work_dirs/my',
    'predict work_dirs/my coco/val2017',
    f'compare my.py --seeds 0 {SHORT}',
    'prepare voc-aug voc voc',
    'export work_dirs/my -o model.onnx',
    'groups work_dirs/my',
    'benchmark work_dirs/my',
    'adapt mmdet::retinanet/retinanet_r50_fpn_1x_coco.py --backbone lct_tiny -o adapted.py',
    '--help',
)
WITHOUT_IMAGES = 5


def run(command: str, folder: Path) -> str:
    start = time.perf_counter()
    words = [sys.executable, '-m', 'lct_mm', *command.split()]
    process = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f'{command} failed.')
    seconds = usage.ru_utime + usage.ru_stime
    return f'{seconds:.1f} ({time.perf_counter() - start:.1f})'


def main() -> None:
    print('Seconds of processor time, and in brackets on the clock.\n')
    print(f'| command | {IMAGES} + {IMAGES} images | ten times as many |\n| --- | --- | --- |')
    with tempfile.TemporaryDirectory() as scratch:
        folders = {Path(scratch, str(count)): count for count in (IMAGES, 10 * IMAGES)}
        for folder, count in folders.items():
            write_coco(folder / 'coco', count, count)
            write_voc_and_sbd(folder / 'voc', count, count)
        for index, command in enumerate(COMMANDS):
            small, large = folders
            scales = index < len(COMMANDS) - WITHOUT_IMAGES
            cells = run(command, small), run(command, large) if scales else ''
            print(f'| `{command.split()[0]}` | {" | ".join(cells)} |', flush=True)


if __name__ == '__main__':
    main()
