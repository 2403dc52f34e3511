"""The fast augmentations against the libraries' own."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmdet.datasets import transforms as det
from mmdet.structures.mask import BitmapMasks
from mmseg.datasets import transforms as seg
from scipy.stats import ks_2samp

from lct_mm.datasets.transforms import speed_up_pipelines


def both(stock):
    fast = copy.deepcopy(stock)
    speed_up_pipelines(SimpleNamespace(pipeline=SimpleNamespace(transforms=[fast])))
    assert type(fast) is not type(stock)
    return stock, fast


@pytest.mark.parametrize(
    'stock',
    [det.PhotoMetricDistortion(), seg.PhotoMetricDistortion(), seg.RandomCrop((9, 12), 0.6)],
    ids=['det colours', 'seg colours', 'seg crop'],
)
@given(seed=st.integers(0, 10**6), kind=st.sampled_from([np.uint8, np.int64]))
def test_one_seed_gives_the_same_pixels(stock, seed, kind):
    random, results = np.random.default_rng(seed), []
    image = random.integers(256, size=(20, 30, 3), dtype=np.uint8)[:, ::-1]
    mask = random.choice([0, 1, 255], (4, 3)).repeat(5, 0).repeat(10, 1).astype(kind)
    for step in both(stock):
        np.random.seed(seed)
        results.append(step(dict(img=image.copy(), gt_seg_map=mask, seg_fields=['gt_seg_map'])))
    for key in ('img', 'gt_seg_map'):
        assert results[0][key].dtype == results[1][key].dtype
        np.testing.assert_allclose(results[1][key], results[0][key], atol=2e-3)


@pytest.mark.parametrize(
    'boxes', [[], [[10, 8, 50, 40]], [[2, 2, 30, 30], [25, 20, 58, 44]]], ids=len
)
def test_ssds_crop_has_the_same_distribution_and_keeps_labels_on_their_objects(boxes):
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    image = np.stack([*np.indices((48, 64)), np.zeros((48, 64))], axis=2)  # each pixel's place
    sample = dict(img=image, gt_bboxes=boxes, gt_bboxes_labels=np.arange(len(boxes)))
    sample.update(gt_masks=BitmapMasks(np.ones((len(boxes), 48, 64), np.uint8), 48, 64))
    np.random.seed(0)
    drawn = [[], []]
    for step, own in zip(both(det.MinIoURandomCrop()), drawn, strict=True):
        for _ in range(600):
            crop = step(dict(sample))
            (top, left, _), (height, width, _) = crop['img'][0, 0], crop['img'].shape
            expected = (boxes[crop['gt_bboxes_labels']] - [left, top] * 2).clip(
                0, [width, height] * 2
            )
            np.testing.assert_array_equal(crop['gt_bboxes'], expected)
            assert [each.shape for each in crop['gt_masks']] == [(height, width)] * len(expected)
            own.append((top, left, height, width, len(expected)))
    assert ks_2samp(*drawn, method='asymp').pvalue.min() > 0.01
