"""Speed of the COCO mask loader, and its start-up at COCO's full size. Linux only.

Usage: python benchmarks/coco_masks.py COCO_FOLDER, which may hold a small sample.
"""

import itertools
import json
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from mmengine.registry import DATASETS, init_default_scope
from peak_memory import in_new_process, reset_peak, resident_bytes

from lct_mm.configuration.overrides import load_config

FULL_SIZE = 118_287
SAMPLES = 300


def build(root: str, **changes: Any) -> Any:
    init_default_scope('mmseg')
    cfg = load_config('deeplabv3_lct_tiny_coco', data_root=root)
    return DATASETS.build({**cfg.train_dataloader.dataset, **changes})


def enlarge(source: Path, target: Path) -> int:
    """Repeat the images, under new ids, up to COCO's number. Counts the annotations."""
    content, by_image = json.loads(source.read_text()), defaultdict(list)
    for annotation in content['annotations']:
        by_image[annotation['image_id']].append(annotation)
    images: list[dict] = []
    annotations: list[dict] = []
    for id_, image in zip(range(FULL_SIZE), itertools.cycle(content['images'])):
        images.append({**image, 'id': id_})
        for annotation in by_image[image['id']]:
            annotations.append({**annotation, 'id': len(annotations), 'image_id': id_})
    content.update(images=images, annotations=annotations)
    target.write_text(json.dumps(content, separators=(',', ':')))
    return len(annotations)


def start_up(root: str, labels: str) -> str:
    build(root)  # imports the transforms
    before, start = reset_peak(), time.perf_counter()
    dataset = build(root, ann_file=labels)
    seconds, peak = time.perf_counter() - start, resident_bytes('VmHWM') - before
    return (
        f'start-up: {seconds:.1f} s, {peak / 1e9:.2f} GB at the peak, '
        f'{dataset.data_bytes.nbytes / 1e9:.2f} GB of records for {len(dataset):,} kept images'
    )


def images_a_second(dataset: Any) -> float:
    start = time.perf_counter()
    for index in range(SAMPLES):
        dataset[index % len(dataset)]
    return SAMPLES / (time.perf_counter() - start)


def main(root: str) -> None:
    image, mask = dict(type='LoadImageFromFile'), dict(type='LcTLoadCocoMask')
    for name, changes in (
        ('mask alone', dict(pipeline=[mask])),
        ('image alone', dict(pipeline=[image])),
        ('training pipeline', {}),
    ):
        print(f'{name}: {images_a_second(build(root, **changes)):.0f} images a second')
    with tempfile.TemporaryDirectory() as folder:
        labels = Path(folder, 'instances.json')
        count = enlarge(Path(root, 'annotations/instances_train2017.json'), labels)
        print(f'{FULL_SIZE:,} images, {count:,} annotations, {labels.stat().st_size / 1e6:.0f} MB')
        print(in_new_process(start_up, root, str(labels)))


if __name__ == '__main__':
    main(sys.argv[1])
