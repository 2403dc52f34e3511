"""Our scores against independent counts. Two processes are compared in test_distributed.py."""

import contextlib
import io
import pickle

import numpy as np
import pytest
from helpers import edit_json
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from lct_mm.apis.test import test as score

MANY = {'model.test_cfg.max_per_img': 100, 'model.test_cfg.nms_pre': 200}


def scored(project, folder, batch, options=(), **outputs):
    options = {'test_dataloader.batch_size': batch, **dict(options)}
    where = dict(data_root=project.data, work_dir=folder)
    return score([project.config, project.last], cfg_options=options, **where, **outputs).scores


def detections(project, folder):
    scores = scored(project, folder, 1, MANY, out=folder / 'found.pkl')
    return scores, [
        dict(
            image_id=image['img_id'], category_id=label + 1, score=score, bbox=[a, b, c - a, d - b]
        )
        for image in pickle.loads((folder / 'found.pkl').read_bytes())
        for (a, b, c, d), label, score in zip(
            *(image['pred_instances'][key].tolist() for key in ('bboxes', 'labels', 'scores')),
            strict=True,
        )
    ]


def test_map_is_pycocotools_on_the_saved_predictions_at_any_batch_size(trained, tmp_path):
    project = trained
    # A barely trained detector scores zero, so some of its boxes, widened, become the truth.
    near = [
        dict(each, id=index, bbox=[x, y, w * 1.3, h], area=w * h, iscrowd=0)
        for index, each in enumerate(detections(project, tmp_path)[1][::3], 1)
        for x, y, w, h in [each['bbox']]
    ]
    edit_json(project.labels('val'), lambda content: content.update(annotations=near))
    ours, found = detections(project, tmp_path)
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(project.labels('val'))
        theirs = COCOeval(truth, truth.loadRes(found), 'bbox')
        theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    assert 0.05 < ours['coco/bbox_mAP'] < 0.95
    assert [ours['coco/bbox_mAP'], ours['coco/bbox_mAP_50']] == pytest.approx(
        theirs.stats[:2], abs=5e-4
    )
    assert scored(project, tmp_path, 2, MANY) == ours


def test_miou_is_a_confusion_matrix_of_the_saved_masks_at_any_batch_size(project_of, tmp_path):
    project = project_of('voc')
    project.train('--from-scratch', options=['optim_wrapper.optimizer.lr=1.0']).ok()
    project.last = project.work / 'iter_20.pth'
    ours = scored(project, tmp_path, 1, out=tmp_path / 'masks')
    matrix = np.zeros((4, 4))
    for path in (tmp_path / 'masks').glob('*.png'):
        truth = np.array(Image.open(project.data / 'SegmentationClass' / path.name))
        np.add.at(matrix, (truth[truth != 255], np.array(Image.open(path))[truth != 255]), 1)
    union = matrix.sum(0) + matrix.sum(1) - matrix.diagonal()
    assert ours['mIoU'] == pytest.approx(
        100 * np.mean(matrix.diagonal()[union > 0] / union[union > 0]), abs=0.01
    )
    assert scored(project, tmp_path, 2) == ours
    assert ours['mIoU'] > 0
