import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmdet.evaluation import CocoMetric

from lct_mm.upstream.coco_metric import LcTCocoMetric
from lct_mm.upstream.fast_coco import can_score

pytest.importorskip('hotcoco')


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([(100, 300, 1000), (1, 5, 100)]))
def test_the_scores_are_pycocotools(seed, from_file, caps):
    """With crowds, tied scores, shuffled ids, and images without objects or detections."""
    random = np.random.default_rng(seed)
    ids = [7, 2, 5]
    annotations, results = [], []
    for image in random.permutation(6).tolist():
        boxes = random.integers(5, 130, (random.integers(image == 0, 5), 4)).astype(float)
        labels, crowds = random.integers(3, size=len(boxes)), random.random(len(boxes)) < 0.2
        objects = list(zip(boxes.tolist(), labels.tolist(), crowds.tolist(), strict=True))
        annotations += [
            dict(
                image_id=image,
                category_id=ids[label],
                bbox=box,
                area=box[2] * box[3] * 0.8,
                iscrowd=crowd,
            )
            for box, label, crowd in objects
        ]
        found = np.tile(boxes, (3, 1)) * random.uniform(0.85, 1.15, (3 * len(boxes), 4))
        found[:, 2:] += found[:, :2]
        guess = dict(bboxes=found.astype(np.float32), labels=np.tile(labels, 3), img_id=image)
        guess['scores'] = random.integers(1, 5, len(found)).astype(np.float32) / 5
        instances = [
            dict(bbox=[x, y, x + w, y + h], bbox_label=label, ignore_flag=crowd)
            for (x, y, w, h), label, crowd in objects
        ]
        results.append((dict(img_id=image, width=300, height=300, anns=instances), guess))
    content = dict(
        info={},
        images=[dict(id=image) for image in range(6)],
        categories=[dict(id=category, name=str(category)) for category in ids],
        annotations=[
            dict(annotation, id=number) for number, annotation in enumerate(annotations, 1)
        ],
    )
    scores = []
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, 'truth.json')).write_text(json.dumps(content))
        for kind in (CocoMetric, LcTCocoMetric):
            metric = kind(str(path) if from_file else None, proposal_nums=caps)
            metric.dataset_meta = dict(classes=('7', '2', '5'))
            assert can_score(metric)
            scores.append(metric.compute_metrics(results))
    assert scores[1] == scores[0] or not (scores[0] or any(scores[1].values()))
