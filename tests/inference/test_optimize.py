import copy

import pytest
import torch
from helpers import micro_model, randomize_weights
from torch.nn.modules.batchnorm import _BatchNorm
from torch.testing import assert_close

from lct_mm.configuration.building import build_inference_model
from lct_mm.configuration.dummy_data import dummy_batch
from lct_mm.inference.optimize import optimize_for_inference
from lct_mm.tasks import get_task


def predictions(cfg, model, size=(65, 96)):
    with torch.no_grad():
        return model.test_step(dummy_batch(get_task(cfg), model, 2, size))


@pytest.mark.parametrize(('task', 'field'), [('cls', 'pred_score'), ('seg', 'seg_logits')])
def test_a_deployed_model_has_no_batch_norm_and_the_same_results(task, field, tmp_path):
    cfg, model = micro_model(task, tmp_path)
    deployed = optimize_for_inference(copy.deepcopy(model))
    assert not any(isinstance(each, _BatchNorm) for each in deployed.modules())
    found, expected = (
        [getattr(s, field).data for s in predictions(cfg, m)] for m in (deployed, model)
    )
    assert_close(found, expected, atol=1e-4, rtol=1e-4)
    maps = deployed.backbone(torch.randn(1, 3, 64, 64))
    assert all(each.is_contiguous(memory_format=torch.channels_last) for each in maps)


@pytest.mark.parametrize(
    'settings',
    [
        dict(score_thr=0.02, nms_pre=1000, max_per_img=200),
        dict(score_thr=0.3, nms_pre=7, max_per_img=100),
        dict(score_thr=0, nms_pre=-1, max_per_img=30, nms=dict(type='nms', iou_threshold=0.05)),
        dict(score_thr=0.9999, nms_pre=50, max_per_img=10),
    ],
    ids=str,
)
def test_ssds_quick_decoding_gives_mmdets_detections(settings, tmp_path):
    cfg, model = micro_model('det', tmp_path)
    model.bbox_head.test_cfg.update(settings)
    deployed = optimize_for_inference(copy.deepcopy(model))
    stock = copy.deepcopy(deployed)
    del stock.bbox_head.predict_by_feat
    for size in ((65, 96), (96, 96)):
        pairs = zip(predictions(cfg, deployed, size), predictions(cfg, stock, size), strict=True)
        for found, expected in pairs:
            assert (len(expected.pred_instances) > 0) == (settings['score_thr'] < 0.9)
            assert_close(found.pred_instances.to_dict(), expected.pred_instances.to_dict())


def test_levels_that_share_a_convolution_keep_their_own_norms():
    from mmdet.models import RetinaSepBNHead

    head = RetinaSepBNHead(2, 2, 4, stacked_convs=1, feat_channels=4, norm_cfg=dict(type='BN'))
    maps = [torch.randn(1, 4, side, side) for side in (4, 2)]
    expected = randomize_weights(head).eval()(maps)
    assert_close(optimize_for_inference(head)(maps), expected, atol=1e-4, rtol=1e-4)


def test_a_head_that_needs_channels_first_still_gets_them(tmp_path):
    cfg, _ = micro_model('seg', tmp_path)
    cfg.model.decode_head = dict(type='NLHead', in_channels=20, channels=8, num_classes=4)
    model = optimize_for_inference(randomize_weights(build_inference_model(cfg)))
    assert all(each.is_contiguous() for each in model.backbone(torch.randn(1, 3, 64, 64)))
    assert len(predictions(cfg, model)) == 2
