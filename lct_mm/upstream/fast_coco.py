"""Computes COCO's box scores with hotcoco, which takes arrays and gives the same precisions.

mmdet's ``CocoMetric`` writes every box to a JSON file, reads it again, and matches it in Python.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from . import installed

DEFAULT_ITEMS = ('mAP', 'mAP_50', 'mAP_75', 'mAP_s', 'mAP_m', 'mAP_l')


def can_score(metric: Any) -> bool:
    """Return whether hotcoco is installed and the metric asks only for the usual box scores.

    A metric that writes files, or reports each class or chosen items, needs mmdet's own code.
    """
    extras = metric.outfile_prefix, metric.format_only, metric.classwise, metric.metric_items
    return list(metric.metrics) == ['bbox'] and not any(extras) and installed('hotcoco')


def score_boxes(metric: Any, results: list, summary: Any) -> dict[str, float]:
    """Return the box scores of ``DEFAULT_ITEMS``, or an empty dict if nothing was detected.

    Args:
        metric: The ``CocoMetric``, which supplies the ground truth and the settings.
        results: Each image's (ground truth, prediction) pair, as the metric has collected them.
        summary: An empty pycocotools ``COCOeval``, which averages hotcoco's precisions.
    """
    import hotcoco
    from mmdet.datasets.api_wrappers import COCO

    truths, predictions = zip(*results, strict=True)
    if metric._coco_api is None:
        with tempfile.TemporaryDirectory() as folder:
            metric._coco_api = COCO(metric.gt_to_coco_json(truths, str(Path(folder, 'truth'))))
    if metric.cat_ids is None:
        metric.cat_ids = metric._coco_api.get_cat_ids(cat_names=metric.dataset_meta['classes'])
    if metric.img_ids is None:
        metric.img_ids = metric._coco_api.get_img_ids()

    # Ids may be text, so each is replaced by its rank. pycocotools breaks ties in that order.
    images = {key: rank for rank, key in enumerate(sorted(set(metric.img_ids)))}
    classes = {key: rank for rank, key in enumerate(sorted(set(metric.cat_ids)))}
    label_ranks = np.array([classes[key] for key in metric.cat_ids])
    rows = []
    for index, prediction in enumerate(predictions):
        if not len(prediction['labels']):
            continue
        boxes = np.asarray(prediction['bboxes'], float)
        image_column = np.full(len(boxes), images[prediction.get('img_id', index)])
        corners, sizes = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
        labels = label_ranks[prediction['labels']]
        rows.append(np.column_stack([image_column, corners, sizes, prediction['scores'], labels]))
    if not rows:
        return {}
    truth = hotcoco.COCO(_renumbered(metric._coco_api.dataset['annotations'], images, classes))
    fast = hotcoco.COCOeval(truth, truth.load_res(np.concatenate(rows)), 'bbox')
    summary.params.maxDets = fast.params.max_dets = sorted(metric.proposal_nums)
    summary.params.iouThrs = np.asarray(metric.iou_thrs)
    fast.params.iou_thrs = summary.params.iouThrs.tolist()
    fast.evaluate()
    fast.accumulate()
    summary.eval = fast.eval
    summary.summarize()
    pairs = zip(DEFAULT_ITEMS, summary.stats, strict=False)
    return {f'bbox_{item}': float(round(value, 3)) for item, value in pairs}


def _renumbered(annotations: list[dict], images: dict, classes: dict) -> dict[str, list]:
    """Return a COCO dataset of the annotations, with the new ids in ``images`` and ``classes``.

    Annotations of any other image or class are left out.
    """
    kept = (
        annotation
        for annotation in annotations
        if annotation['image_id'] in images and annotation['category_id'] in classes
    )
    return dict(
        images=[dict(id=rank, file_name='', height=1, width=1) for rank in images.values()],
        categories=[dict(id=rank, name=str(rank)) for rank in classes.values()],
        annotations=[
            dict(
                id=number,
                image_id=images[annotation['image_id']],
                category_id=classes[annotation['category_id']],
                bbox=list(map(float, annotation['bbox'])),
                area=float(annotation['area']),
                iscrowd=int(annotation.get('iscrowd', 0)),
            )
            for number, annotation in enumerate(kept, 1)
        ],
    )
