"""Times the parts of training that have a faster form, beside the libraries' own, on one thread.

python benchmarks/training_parts.py COCO_FOLDER
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.dataset import pseudo_collate
from mmengine.registry import DATASETS, init_default_scope

from lct_mm.common.console import silence
from lct_mm.common.process import keep_freed_memory
from lct_mm.configuration.building import build_inference_model
from lct_mm.configuration.overrides import load_config
from lct_mm.datasets.transforms import speed_up_pipelines
from lct_mm.engine.ssd_loss import BatchedSSDLoss


def compare(title: str, unit: int, rounds: int, stock: Callable, fast: Callable) -> None:
    """Processor time, in turns. Each call does ``unit`` images."""
    times: list[list[float]] = [[], []]
    for seed in range(rounds):
        for call, own in zip((stock, fast), times, strict=True):
            np.random.seed(seed)
            start = time.process_time()
            with silence():
                call()
            own.append(1e3 * (time.process_time() - start) / unit)
    before, after = map(statistics.median, times)
    print(f'{title:<28}{before:8.2f} → {after:6.2f} ms an image, {before / after:.1f}×')


def training_set(name: str, coco: Path) -> Any:
    cfg = load_config(name, data_root=coco)
    init_default_scope(cfg.default_scope)
    with silence():
        return DATASETS.build(cfg.train_dataloader.dataset)


def pipeline(name: str, coco: Path) -> None:
    stock, fast = training_set(name, coco), training_set(name, coco)
    speed_up_pipelines(fast)
    count = min(len(stock), 100)
    calls = [lambda data=each: [data[i] and None for i in range(count)] for each in (stock, fast)]
    compare(f'{name.partition("_")[0]} pipeline', count, 7, *calls)


def ssd_loss(coco: Path, batch: int = 8) -> None:
    dataset = training_set('ssdlite_lct_tiny_coco', coco)
    model: Any = build_inference_model(load_config('ssdlite_lct_tiny_coco'))
    data = model.data_preprocessor(pseudo_collate([dataset[i] for i in range(batch)]), True)
    with torch.no_grad():
        outputs = model(data['inputs'])
    objects = [each.gt_instances for each in data['data_samples']]
    metas = [each.metainfo for each in data['data_samples']]

    def step(loss: Callable, layout: torch.memory_format) -> Callable:
        maps = [
            [torch.randn_like(x).contiguous(memory_format=layout) for x in xs] for xs in outputs
        ]
        leaves = [x.requires_grad_() for xs in maps for x in xs]
        return lambda: torch.autograd.grad(
            model.parse_losses(loss(*maps, objects, metas))[0], leaves
        )

    head = model.bbox_head
    stock = step(head.loss_by_feat, torch.contiguous_format)
    compare(
        'SSD loss and gradient', batch, 5, stock, step(BatchedSSDLoss(head), torch.channels_last)
    )


def coco_scoring(images: int = 2000, detections: int = 200, classes: int = 80) -> None:
    from mmdet.evaluation import CocoMetric

    random, annotations = np.random.default_rng(0), []
    results: list[tuple] = []
    for image in range(images):
        boxes, labels = random.uniform(5, 200, (7, 4)), random.integers(classes, size=7)
        annotations += [
            dict(image_id=image, category_id=int(label), bbox=box.tolist(), area=box[2] * box[3])
            for box, label in zip(boxes, labels, strict=True)
        ]
        near = random.integers(7, size=detections)
        found = boxes[near] * random.uniform(0.8, 1.2, (detections, 4))
        found[:, 2:] += found[:, :2]
        guesses = np.where(
            random.random(detections) < 0.2, labels[near], random.integers(classes, size=detections)
        )
        prediction = dict(bboxes=found, labels=guesses, scores=random.random(detections))
        results.append(({}, dict(prediction, img_id=image)))
    content = dict(
        info={},
        images=[dict(id=each) for each in range(images)],
        categories=[dict(id=each, name=str(each)) for each in range(classes)],
        annotations=[dict(each, id=n, iscrowd=0) for n, each in enumerate(annotations, 1)],
    )
    with tempfile.TemporaryDirectory() as folder, silence():
        (path := Path(folder, 'truth.json')).write_text(json.dumps(content))
        metric = CocoMetric(str(path))
    metric.dataset_meta = dict(classes=list(map(str, range(classes))))
    scores, stock = [], CocoMetric.compute_metrics.__wrapped__
    compare(
        'COCO scoring',
        images,
        1,
        lambda: scores.append(stock(metric, results)),
        lambda: scores.append(metric.compute_metrics(results)),
    )
    assert scores[0] == scores[1], scores


@keep_freed_memory()  # for both sides
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('coco', type=Path)
    parser.add_argument('--parts', nargs='+', default=['pipelines', 'loss', 'scoring'])
    args = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    if 'pipelines' in args.parts:
        pipeline('ssdlite_lct_tiny_coco', args.coco)
        pipeline('deeplabv3_lct_tiny_coco', args.coco)
    if 'loss' in args.parts:
        ssd_loss(args.coco)
    if 'scoring' in args.parts:
        coco_scoring()


if __name__ == '__main__':
    main()
