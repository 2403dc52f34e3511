"""Times training on JPEG files, with data workers: the stock stack, `train`, and `train --compile`.

    python benchmarks/training_on_files.py [--photos FOLDER]

The stock stack is mmengine's own Runner in fp32, on the same config and backbone. The files have
the sizes of COCO's and ImageNet's. They are copies of the photos given, or else generated.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from mmengine import Config
from mmengine.hooks import RuntimeInfoHook
from mmengine.runner import Runner
from PIL import Image

import lct_mm
from lct_mm.configuration.overrides import load_config
from lct_mm.datasets.images import images_under

#: Each config's batch on a GPU.
BATCHES = {'ssdlite_lct_{}_coco': 32, 'lct_{}_imagenet': 128}
MODES = ('stock', 'train', 'train --compile')
DISTINCT_PHOTOS, BOXES, CLASSES = 64, 7, 80


def write_files(root: Path, photos: list[Path], count: int) -> None:
    """Write ``count`` images in COCO's layout and in ImageNet's, as links to a few photos."""
    rng, originals = np.random.default_rng(0), []
    for index in range(DISTINCT_PHOTOS):
        noise = Image.fromarray(rng.integers(0, 256, (160, 200, 3), np.uint8))
        photo = Image.open(photos[index % len(photos)]).convert('RGB') if photos else noise
        originals.append((root / f'coco_{index}.jpg', root / f'imagenet_{index}.jpg'))
        photo.resize((640, 480)).save(originals[-1][0], quality=92)
        photo.resize((500, 375)).save(originals[-1][1], quality=92)
    for folder in ('annotations', 'train2017', 'train/class'):
        (root / folder).mkdir(parents=True)
    images: list[dict] = []
    boxes: list[dict] = []
    for index, (coco, imagenet) in zip(range(count), cycle(originals)):
        (root / f'train2017/{index}.jpg').hardlink_to(coco)
        (root / f'train/class/{index}.jpg').hardlink_to(imagenet)
        images.append(dict(id=index, file_name=f'{index}.jpg', width=640, height=480))
        for box in rng.integers(10, 240, (BOXES, 4)).tolist():
            ids = dict(id=len(boxes) + 1, image_id=index, category_id=int(rng.integers(CLASSES)))
            boxes.append(dict(ids, bbox=box, area=box[2] * box[3]))
    from mmdet.datasets import CocoDataset

    categories = [dict(id=n, name=name) for n, name in enumerate(CocoDataset.METAINFO['classes'])]
    content = dict(images=images, annotations=boxes, categories=categories)
    (root / 'annotations/instances_train2017.json').write_text(json.dumps(content))


def train(config: str, mode: str, root: Path, batch: int) -> None:
    settings: dict[str, Any] = dict.fromkeys(('val_dataloader', 'val_cfg', 'val_evaluator'))
    settings |= {'train_dataloader.batch_size': batch, 'train_cfg.max_epochs': 1}
    settings |= {'default_hooks.checkpoint': None, 'param_scheduler': None}
    if 'imagenet' in config:
        settings['model.head.num_classes'] = 1
    with tempfile.TemporaryDirectory() as folder:
        if mode == 'stock':
            cfg: Config = load_config(config, settings, root, folder)
            Runner.from_cfg(cfg).train()
        else:
            flags: dict[str, Any] = dict(work_dir=folder, data_root=root, cfg_options=settings)
            lct_mm.train(config, compile='compile' in mode, **flags)


def time_one_run(config: str, mode: str, root: Path, batch: int) -> None:
    """Print the images a second over the second half of an epoch, and the time of the first."""
    marks, record = [time.perf_counter()], RuntimeInfoHook.after_train_iter

    def mark(*args: Any, **kwargs: Any) -> None:
        record(*args, **kwargs)  # it reads the loss, and so waits for the device
        marks.append(time.perf_counter())

    with mock.patch.object(RuntimeInfoHook, 'after_train_iter', mark):
        train(config, mode, root, batch)
    timed = marks[len(marks) // 2 :]
    print(batch * (len(timed) - 1) / (timed[-1] - timed[0]), timed[0] - marks[0])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument('--photos', type=Path)
    parser.add_argument('--size', default='base')
    parser.add_argument('--steps', type=int, default=160)
    parser.add_argument('--batch-size', type=int)
    parser.add_argument('--modes', nargs='+', default=MODES, choices=MODES)
    parser.add_argument('--one-run', nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.one_run:
        config, mode, root = args.one_run
        time_one_run(config, mode, Path(root), args.batch_size)
        return
    print('| config | mode | images a second | ratio | seconds for the first half |')
    for template, own_batch in BATCHES.items():
        config, batch, rates = template.format(args.size), args.batch_size or own_batch, []
        with tempfile.TemporaryDirectory() as root:
            photos = images_under(args.photos) if args.photos else []
            write_files(Path(root), photos, batch * args.steps)
            for mode in args.modes:
                command = [sys.executable, '-W', 'ignore', __file__, '--batch-size', str(batch)]
                out = subprocess.check_output(
                    [*command, '--one-run', config, mode, root], text=True
                )
                rate, start = map(float, out.splitlines()[-1].split())
                rates.append(rate)
                print(f'| {config} | {mode} | {rate:.1f} | {rate / rates[0]:.2f} | {start:.0f} |')


if __name__ == '__main__':
    main()
