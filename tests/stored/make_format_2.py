"""Writes ``format_2.tar.xz``: what users stored with format 2. Run it with that release.

git worktree add ../format_2 c0a25c9
PYTHONPATH=../format_2:tests python tests/stored/make_format_2.py
"""

import json
import shutil
from pathlib import Path

import numpy as np
from archiving import MODELS, run, write_archive, write_base_config, write_runs
from PIL import ExifTags, Image
from stored_pins import describe_data

import lct_mm
from lct_mm.configuration.reading import read_config
from lct_mm.datasets.synthetic.layouts import write_class_folders, write_coco


def write_data():
    """Write datasets that state no split, so that only the record says what is held out."""
    write_class_folders(Path('generated'), train=20, val=0)
    shutil.move('generated/train', 'data/cls')
    write_coco(Path('generated'), train=12, val=3)
    shutil.copytree('generated/train2017', 'data/det/images')
    shutil.move('generated/annotations/instances_train2017.json', 'data/det/labels.json')
    for folder in ('images', 'masks'):
        Path('data/seg', folder).mkdir(parents=True)
    for index, source in enumerate(sorted(Path('generated/train2017').iterdir())):
        image = Image.open(source).resize((96, 96))
        image.save(f'data/seg/images/{index}.jpg')
        mask = np.asarray(image).argmax(2).astype(np.uint8)
        Image.fromarray(mask).save(f'data/seg/masks/{index}.png')
    shutil.move('generated/val2017', 'photos')
    shutil.rmtree('generated')
    write_unusual_images(Image.open(min(Path('photos').iterdir())), Path('photos'))
    folder = min(Path('data/cls').iterdir())
    write_unusual_images(Image.open(max(Path('photos').glob('0*'))), folder)


def write_unusual_images(photo, folder):
    """Write the kinds of image that readers disagree about."""
    photo = photo.resize((64, 48))
    transparent = photo.convert('RGBA')
    transparent.putalpha(Image.linear_gradient('L').resize(photo.size))
    transparent.save(folder / 'transparent.png')
    twelve_bits = np.asarray(photo.rotate(90).convert('L')).astype(np.uint16) * 16
    Image.fromarray(twelve_bits).save(folder / 'deep.png')
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo.rotate(45).save(folder / 'turned.jpg', exif=exif)
    photo.rotate(180).resize((144, 48)).save(folder / 'wide.jpg')


def write_task(task):
    write_base_config(task)
    run(f'new {task}_base.py --data data/{task} -o {task}.py')
    write_runs(task)
    (best,) = Path(f'{task}_finished').glob('best_*')
    lct_mm.strip_checkpoint(best, f'{task}_stripped.pth')
    run(f'predict {task}_finished photos --score-thr 0 --out-dir {task}_predictions')
    run(f'export {task}_finished -o {task}.onnx')
    run(f'predict {task}.onnx photos --score-thr 0 --out-dir {task}_onnx_predictions')


def write_all():
    Path('data').mkdir()
    write_data()
    for task in MODELS:
        write_task(task)
    run('adapt mmdet::retinanet/retinanet_r18_fpn_1x_coco.py --backbone lct_tiny -o adapted.py')
    pinned = dict(
        folder=str(Path.cwd()),
        data={task: describe_data(f'{task}.py') for task in MODELS},
        adapted=read_config('adapted.py').to_dict(),
    )
    Path('pinned.json').write_text(json.dumps(pinned))


if __name__ == '__main__':
    write_archive('format_2.tar.xz', write_all)
