"""``CocoMetric`` writes every box to a JSON file, reads it again, and matches it in Python.

hotcoco takes the arrays, and gives the same precisions.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from . import installed

DEFAULT_ITEMS = ('mAP', 'mAP_50', 'mAP_75', 'mAP_s', 'mAP_m', 'mAP_l')


def can_score(metric: Any) -> bool:
    """Whether a metric asks only for the usual scores of boxes, and for no file or table."""
    extras = metric.outfile_prefix, metric.format_only, metric.classwise, metric.metric_items
    return list(metric.metrics) == ['bbox'] and not any(extras) and installed('hotcoco')


def score_boxes(metric: Any, results: list, summary: Any) -> dict[str, float]:
    """Match with hotcoco, and let ``summary``, an empty ``COCOeval``, average the precisions."""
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

    # Numbered by rank, since pycocotools breaks ties in that order and ids may be text.
    images = {key: rank for rank, key in enumerate(sorted(set(metric.img_ids)))}
    classes = {key: rank for rank, key in enumerate(sorted(set(metric.cat_ids)))}
    label_ranks = np.array([classes[key] for key in metric.cat_ids])
    rows = []
    for index, each in enumerate(predictions):
        if len(each['labels']):
            boxes, image = np.asarray(each['bboxes'], float), images[each.get('img_id', index)]
            columns = boxes[:, :2], boxes[:, 2:] - boxes[:, :2], each['scores']
            rows.append(
                np.column_stack([np.full(len(boxes), image), *columns, label_ranks[each['labels']]])
            )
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
    kept = (e for e in annotations if e['image_id'] in images and e['category_id'] in classes)
    return dict(
        images=[dict(id=rank, file_name='', height=1, width=1) for rank in images.values()],
        categories=[dict(id=rank, name=str(rank)) for rank in classes.values()],
        annotations=[
            dict(
                id=number,
                image_id=images[each['image_id']],
                category_id=classes[each['category_id']],
                bbox=list(map(float, each['bbox'])),
                area=float(each['area']),
                iscrowd=int(each.get('iscrowd', 0)),
            )
            for number, each in enumerate(kept, 1)
        ],
    )
