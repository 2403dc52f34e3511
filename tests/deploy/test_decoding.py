"""Each way in which mmdet's heads decode, traced, against the head's own prediction."""

from types import SimpleNamespace

import pytest
import torch
from mmengine.registry import MODELS, init_default_scope
from torch.testing import assert_close

from lct_mm import InputError
from lct_mm.adapt.backbone.shapes import build_on_meta_device, without_weights
from lct_mm.configuration.reading import read_config
from lct_mm.deploy.decoding import check_detector, flatten, nms_settings, trace_decoder
from lct_mm.deploy.nms import suppress
from lct_mm.deploy.runtime import OPSET

pytest.importorskip('onnx')
SIZE = (96, 128)


def traced(name, strides, **test_cfg):
    init_default_scope('mmdet')
    model = read_config(f'mmdet::{name}.py').model
    head = MODELS.build(dict(model.bbox_head, num_classes=5, test_cfg=model.test_cfg)).eval()
    head.test_cfg.update(test_cfg)
    widths = head.in_channels if 'yolov3' in name else [head.in_channels] * len(strides)
    inputs = [
        torch.randn(1, n, SIZE[0] // s, SIZE[1] // s) for n, s in zip(widths, strides, strict=True)
    ]
    with torch.no_grad():
        outputs = head(inputs)
    return head, outputs, trace_decoder(SimpleNamespace(bbox_head=head), outputs, SIZE)


@pytest.mark.parametrize(
    ('name', 'strides', 'test_cfg'),
    [
        ('retinanet/retinanet_r50_fpn_1x_coco', (8, 16, 32, 64, 96), dict(min_bbox_size=30)),
        ('fcos/fcos_r50-caffe_fpn_gn-head_1x_coco', (8, 16, 32, 64, 96), dict(score_thr=0.6)),
        ('gfl/gfl_r50_fpn_1x_coco', (8, 16, 32, 64, 96), dict(nms_pre=20)),
        ('yolox/yolox_s_8xb8-300e_coco', (8, 16, 32), dict(score_thr=0.5)),
        (
            'yolo/yolov3_mobilenetv2_8xb24-320-300e_coco',
            (32, 16, 8),
            dict(conf_thr=0.7, nms_pre=50),
        ),
    ],
    ids=lambda each: each.partition('/')[0] if isinstance(each, str) else '',
)
def test_traced_candidates_give_the_heads_own_detections(name, strides, test_cfg):
    if 'yolov3' in name and OPSET < 18:
        pytest.skip("an older PyTorch cannot trace YOLOv3's decoding")
    head, outputs, decoder = traced(name, strides, **test_cfg)
    for each in flatten(outputs):
        each.normal_()
    candidates = decoder(*(each[0] for each in flatten(outputs)))
    kept = suppress(*candidates, nms_settings(head))
    (own,) = head.predict_by_feat(*outputs, batch_img_metas=[dict(img_shape=SIZE)])
    assert len(own) > 3
    assert_close([each[kept] for each in candidates], [own.bboxes, own.scores, own.labels])


def test_a_head_with_a_suppression_of_its_own_is_refused():
    with pytest.raises(InputError, match='PAAHead cannot be exported'):
        traced('paa/paa_r50_fpn_1x_coco', (8, 16, 32, 64, 96))


@pytest.mark.parametrize(
    ('name', 'words'),
    [
        ('faster_rcnn/faster-rcnn_r50_fpn_1x_coco', 'FasterRCNN .* second stage'),
        ('solo/solo_r50_fpn_1x_coco', 'SOLO .* masks'),
        ('detr/detr_r18_8xb2-500e_coco', 'DETRHead .* no dense head'),
        ('vfnet/vfnet_r50_fpn_1x_coco', 'VFNetHead .* DeformConv'),
    ],
)
def test_other_detectors_are_refused_by_name_without_being_run(name, words):
    init_default_scope('mmdet')
    model = build_on_meta_device(without_weights(read_config(f'mmdet::{name}.py').model))
    with pytest.raises(InputError, match=words):
        check_detector(model)
