"""The figures against independent counts, and on cases whose answers are known."""

import contextlib
import io
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmengine.structures import BaseDataElement, InstanceData, PixelData
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from lct_mm.analysis import bootstrap
from lct_mm.analysis.classification import ClassificationAnalyzer
from lct_mm.analysis.detection import DetectionAnalyzer
from lct_mm.analysis.segmentation import SegmentationAnalyzer


class Dataset(list):
    metainfo = dict(classes='abc')  # noqa: RUF012
    get_data_info = list.__getitem__


def analyse_boxes(images):
    """An image is its (box, label, crowd) objects and its (box, label, score) detections."""
    infos, samples = Dataset(), []
    for index, (objects, detections) in enumerate(images):
        instances = [dict(bbox=box, bbox_label=n, ignore_flag=crowd) for box, n, crowd in objects]
        infos.append(dict(img_path=str(index), instances=instances))
        boxes, labels, scores = (torch.tensor([row[k] for row in detections]) for k in range(3))
        found = InstanceData(bboxes=boxes.reshape(-1, 4), labels=labels, scores=scores)
        samples.append(BaseDataElement(metainfo=dict(img_path=str(index)), pred_instances=found))
    analyzer = DetectionAnalyzer(infos, None)
    return analyzer, [analyzer.observe(each) for each in samples]


def pycocotools_scores(images):
    def entries(part, last):
        rows = [(image, *row) for image, each in enumerate(images) for row in each[part]]
        return [
            dict(id=n, image_id=image, category_id=label, bbox=[a, b, c - a, d - b], area=1)
            | {last: value}
            for n, (image, (a, b, c, d), label, value) in enumerate(rows, 1)
        ]

    with contextlib.redirect_stdout(io.StringIO()):
        truth, ids = COCO(), [dict(id=n) for n in range(len(images))]
        truth.dataset = dict(
            info={}, images=ids, categories=ids[:3], annotations=entries(0, 'iscrowd')
        )
        truth.createIndex()
        scoring = COCOeval(truth, truth.loadRes(entries(1, 'score')), 'bbox')
        scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    return scoring.stats[:3]


def test_a_resamples_map_is_pycocotools_on_the_repeated_images():
    random, images = np.random.default_rng(0), []
    for count in [0, *random.integers(1, 7, 11)]:
        corners = random.uniform(0, 60, (count, 2))
        boxes = np.hstack([corners, corners + random.uniform(15, 50, (count, 2))])
        objects = [(box.tolist(), int(random.integers(3)), random.random() < 0.15) for box in boxes]
        found = [
            (
                (box + random.normal(0, 2.5, 4)).tolist(),
                label if random.random() < 0.8 else 0,
                random.random(),
            )
            for box, label, _ in objects * 2
        ]
        images.append((objects, found))
    analyzer, records = analyse_boxes(images)
    counts = np.array([[1] * 12, random.integers(4, size=12)])
    ours = np.array(list(analyzer.scorer(records)(counts.astype(float)).values())).T
    for row, scores in zip(counts, ours, strict=True):
        repeated = [images[index] for index in np.repeat(range(12), row)]
        assert 0.1 < scores[0] < 0.9
        assert scores == pytest.approx(pycocotools_scores(repeated), abs=1e-9)


def test_each_kind_of_detection_error():
    boxes = [[100.0 * n, 0, 100 * n + 50, 50] for n in range(6)]
    objects = [(box, 0, False) for box in [*boxes, [0, 200, 10, 210]]]
    found = [(box, 0, 0.5) for box in boxes[:4]]
    found += [(boxes[0], 0, 0.49), (boxes[4], 1, 0.48), ([530, 0, 580, 50], 0, 0.47)]
    found += [([0, 300, 200, 500], 2, 0.9), (boxes[0], 0, 0.1)]
    second = [(boxes[0], 1, False)], [(boxes[0], 1, 0.3)]
    analyzer, records = analyse_boxes([(objects, found), second])
    findings = analyzer.explain(records)
    assert findings.threshold['f1'] == pytest.approx(8 / 13)
    assert findings.threshold['score'] == pytest.approx(0.495)
    analyzer, records = analyse_boxes([(objects, found), *[second] * 9])
    findings = analyzer.explain(records)
    assert findings.threshold['score'] == pytest.approx(0.2)
    assert list(findings.errors.values()) == [1] * 5
    assert findings.confusion == {(0, 0): 4, (1, 1): 9, (0, 1): 1, (0, 3): 2, (3, 0): 2, (3, 2): 1}
    small, _, large = findings.by_size
    assert (small['missed'], small['recall'], large['no object there']) == (1, 0, 1)
    assert [each.record.path for each in findings.worst] == ['0']
    assert findings.suspects[0].prediction['labels'].tolist() == [2, 1]


def test_an_accuracys_interval_is_the_binomial_one_and_a_sure_mistake_is_a_suspect():
    analyzer = ClassificationAnalyzer(Dataset(), None)
    rows = [[0.7, 0.2, 0.1]] * 320 + [[0.4, 0.5, 0.1]] * 79 + [[0.01, 0.09, 0.9]]
    records = [
        analyzer.observe(BaseDataElement(gt_label=torch.tensor([0]), pred_score=torch.tensor(row)))
        for row in rows
    ]
    moves = bootstrap.deviations(analyzer.scorer(records), 400)['accuracy/top1']
    assert bootstrap.interval(80, moves) == pytest.approx((80 - 3.92, 80 + 3.92), abs=0.5)
    findings = analyzer.explain(records)
    assert list(findings.errors.values()) == [79, 1]
    assert [each.note for each in findings.suspects] == ['Labelled a (0.01), predicted c (0.90).']


def test_segmentation_errors_by_kind_and_size_leave_out_ignored_pixels():
    truth = torch.zeros(1, 100, 120, dtype=torch.long)
    truth[:, :5], truth[:, 40:60, 40:60] = 255, 1
    found = torch.zeros_like(truth)
    found[:, :5], found[:, 40:60, 40:61], found[:, 70:90, 90:110] = 2, 1, 2
    logits = 9.0 * (found == torch.arange(3)[:, None, None])
    maps = dict(gt_sem_seg=truth, pred_sem_seg=found, seg_logits=logits)
    analyzer = SegmentationAnalyzer(Dataset(), SimpleNamespace())
    record = analyzer.observe(BaseDataElement(**{k: PixelData(data=v) for k, v in maps.items()}))
    findings = analyzer.explain([record])
    assert findings.confusion == {(0, 0): 10580, (0, 1): 20, (0, 2): 400, (1, 1): 400}
    assert list(findings.errors.values()) == [20, 400]
    assert [(row['regions'], row['recall']) for row in findings.by_size[:2]] == [(1, 1), (0, None)]
    assert findings.curves[1] == dict(recall=[1], precision=[0.9524])
    assert len(findings.suspects) == 1
