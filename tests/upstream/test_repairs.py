"""Each repair works, and a run without it shows that it is still needed."""

import os
import pickle
import shutil
import sys
from pathlib import Path
from unittest import mock

import mmcv
import numpy as np
import pytest
import torch
import torchvision
from helpers import python
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader
from mmengine.utils.dl_utils import mmcv_full_available
from torch.testing import assert_close

from lct_mm import InputError
from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.common.devices import default_device
from lct_mm.upstream import cpu_ddp, safe_load
from lct_mm.upstream.mmcv_ops import StandIn

COMPILED = any(Path(mmcv.__file__).parent.glob('_ext*'))
lite_only = pytest.mark.skipif(COMPILED, reason='mmcv is compiled')
safe_only = pytest.mark.skipif(not safe_load.HAS_SAFE_UNPICKLER, reason='needs torch 2.6')


@lite_only
def test_mmdet_cannot_be_imported_without_the_stand_in():
    assert "No module named 'mmcv._ext'" in python('import mmdet.models').stderr


def test_compiled_ops_stay_in_use_and_the_stand_in_claims_none():
    assert hasattr(sys.modules['mmcv._ext'], '__file__') == COMPILED
    assert mmcv_full_available() == COMPILED


@pytest.mark.parametrize('offset', [0, 1])
def test_nms_equals_a_greedy_loop(offset):
    from mmcv.ops import nms

    corners = torch.rand(60, 2) * 10
    boxes, scores = torch.cat([corners, corners + 1 + torch.rand(60, 2) * 5], 1), torch.rand(60)

    def iou(a, b):
        common = (torch.min(a[2:], b[2:]) - torch.max(a[:2], b[:2]) + offset).clamp(min=0).prod()
        return common / (sum((box[2:] - box[:2] + offset).prod() for box in (a, b)) - common)

    kept = []
    for index in scores.argsort(descending=True).tolist():
        if all(iou(boxes[index], boxes[kept_index]) <= 0.3 for kept_index in kept):
            kept.append(index)
    assert nms(boxes, scores, 0.3, offset=offset)[1].tolist() == kept


@lite_only
def test_the_stand_in_takes_half_precision_and_names_a_missing_op():
    from mmcv.ops import nms, soft_nms

    boxes, scores = torch.tensor([[0, 0, 9, 9], [0, 0, 9, 8.0]]), torch.tensor([0.5, 0.9])
    assert nms(boxes.half(), scores.half(), 0.5)[1].tolist() == [1]
    with pytest.raises(NotImplementedError, match=r"'softnms'.*full mmcv"):
        soft_nms(boxes, scores)


@pytest.mark.parametrize('aligned', [True, False])
@pytest.mark.parametrize('sampling_ratio', [0, 2])
def test_roi_align_and_its_gradient_equal_the_compiled_ops(aligned, sampling_ratio):
    """Where mmcv is compiled, the stand-in is compared with it. Elsewhere, with torchvision."""
    from mmcv.ops import roi_align

    maps, output_gradient = torch.randn(2, 3, 9, 11, requires_grad=True), torch.randn(12, 3, 2, 3)
    corners = torch.rand(12, 2) * 22 - 3  # some reach outside the map
    rois = torch.cat([torch.randint(2, (12, 1)), corners, corners + torch.rand(12, 2) * 12], 1)
    expected = roi_align(maps, rois, (2, 3), 0.5, sampling_ratio, 'avg', aligned)
    if not COMPILED:
        expected = torchvision.ops.roi_align(maps, rois, (2, 3), 0.5, sampling_ratio, aligned)
    with mock.patch.object(sys.modules['mmcv.ops.roi_align'], 'ext_module', StandIn('stand-in')):
        found = roi_align(maps, rois, (2, 3), 0.5, sampling_ratio, 'avg', aligned)
        assert_close(found, expected)
        gradient = torch.autograd.grad(found, maps, output_gradient)
        with pytest.raises(InputError, match='max pooling'):
            roi_align(maps, rois, 2, 0.5, 0, 'max')
    assert_close(gradient, torch.autograd.grad(expected, maps, output_gradient))


@lite_only
@pytest.mark.parametrize(('gamma', 'alpha'), [(2.0, 0.25), (1.5, 0.5)])
def test_the_focal_loss_op_and_its_gradient_equal_mmdets_python(gamma, alpha):
    from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss, sigmoid_focal_loss

    logits, labels = (4 * torch.randn(40, 5)).requires_grad_(), torch.arange(40) % 6
    targets, weight = torch.nn.functional.one_hot(labels)[:, :5], torch.rand(40)
    found = sigmoid_focal_loss(logits, labels, weight, gamma, alpha, avg_factor=7)
    expected = py_sigmoid_focal_loss(logits, targets, weight, gamma, alpha, avg_factor=7)
    assert_close(found, expected)
    assert_close(torch.autograd.grad(found, logits), torch.autograd.grad(expected, logits))


def test_ssd_head_gains_loss_cls_and_a_subclass_keeps_its_own():
    from mmdet.models import SSDHead

    anchors = dict(
        type='SSDAnchorGenerator', strides=[8], ratios=[[2]], min_sizes=[8], max_sizes=[9]
    )
    one_level = dict(in_channels=[4], anchor_generator=anchors)
    head = SSDHead.__new__(SSDHead)
    SSDHead.__init__.__wrapped__(head, **one_level)
    assert not hasattr(head, 'loss_cls')
    head = SSDHead(**one_level)
    assert head.loss_cls is None
    head.loss_cls = torch.nn.CrossEntropyLoss()
    assert isinstance(head.loss_cls, torch.nn.Module)


def test_finding_nothing_scores_zero(project):
    from mmdet.evaluation import CocoMetric

    from lct_mm.upstream.coco_metric import LcTCocoMetric

    metric = LcTCocoMetric(str(project.labels('val')))
    metric.dataset_meta = dict(classes=('circle',))
    nothing = [({}, dict(img_id=5, labels=[], bboxes=[], scores=[]))]
    assert CocoMetric.compute_metrics(metric, nothing) == {}
    assert metric.compute_metrics(nothing)['bbox_mAP'] == 0


@pytest.mark.skipif('LCT_TRANSFORMERS_5' not in os.environ, reason='LCT_TRANSFORMERS_5 is not set')
def test_transformers_5_does_not_break_the_import():
    env = {**os.environ, 'PYTHONPATH': os.environ['LCT_TRANSFORMERS_5']}
    assert 'NoneType takes no arguments' in python('import mmpretrain.models', env=env).stderr
    repaired = python('import lct_mm, mmpretrain.models', env=env)
    assert repaired.returncode == 0, repaired.stderr


def test_a_missing_libgl_names_the_remedy(tmp_path):
    message = 'libGL.so.1: cannot open shared object file'
    (tmp_path / 'cv2.py').write_text(f'raise ImportError({message!r})')
    result = python('import lct_mm', env={**os.environ, 'PYTHONPATH': str(tmp_path)})
    assert 'opencv-python-headless' in result.stderr.splitlines()[-1]


@pytest.mark.skipif(torch.cuda.is_available(), reason='needs a machine without a GPU')
def test_mmengine_cannot_start_cpu_processes_itself():
    env = {**os.environ, 'RANK': '0', 'LOCAL_RANK': '0', 'WORLD_SIZE': '1'}
    start = "from mmengine.dist import init_dist; init_dist('pytorch', 'gloo')"
    assert 'torch.cuda.set_device' in python(start, env=env).stderr
    assert cpu_ddp.is_cpu_distributed('pytorch', 'cpu')
    assert not cpu_ddp.is_cpu_distributed('none', 'cpu')


@safe_only
def test_a_runners_checkpoint_needs_the_repair_and_allows_nothing_for_good(trained):
    assert 'optimizer' in CheckpointLoader.load_checkpoint(str(trained.last), 'cpu')
    assert 'optimizer' in read_checkpoint(trained.last)
    with pytest.raises(pickle.UnpicklingError, match='Weights only load failed'):
        torch.load(trained.last)


@safe_only
def test_the_users_own_allowances_survive(trained):
    with torch.serialization.safe_globals([np.ndarray]):
        read_checkpoint(trained.last)
        assert np.ndarray in torch.serialization.get_safe_globals()


class CallOnUnpickling:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@safe_only
@pytest.mark.parametrize(
    'payload',
    [
        lambda marker: CallOnUnpickling(os.mkdir, str(marker)),
        lambda marker: CallOnUnpickling(exec, f'import os; os.mkdir({str(marker)!r})'),
        lambda marker: CallOnUnpickling(getattr, HistoryBuffer, '__init__'),
        lambda marker: CallOnUnpickling(getattr, np.ndarray, 'min'),
    ],
)
def test_a_pickle_that_calls_a_function_is_refused(payload, tmp_path):
    marker, path = tmp_path / 'ran', tmp_path / 'bad.pth'
    torch.save({'state_dict': {'weight': torch.zeros(1)}, 'meta': payload(marker)}, path)
    with pytest.raises(InputError, match='was refused'):
        read_checkpoint(path)
    with pytest.raises(pickle.UnpicklingError):
        CheckpointLoader.load_checkpoint(str(path), 'cpu')
    assert not marker.exists()


@safe_only
def test_a_file_that_the_user_put_into_the_download_cache_stays(url, tmp_path):
    (cached := tmp_path / 'cache/hub/checkpoints/weights.pth').parent.mkdir(parents=True)
    torch.save({'meta': CallOnUnpickling(os.mkdir, str(tmp_path / 'ran'))}, cached)
    with pytest.raises(pickle.UnpicklingError):
        CheckpointLoader.load_checkpoint(url, 'cpu')
    assert cached.exists()


@safe_only
def test_a_url_gets_the_safe_unpickler_too(url, tmp_path, first_run):
    marker, path = tmp_path / 'ran', tmp_path / 'weights.pth'
    torch.save({'meta': CallOnUnpickling(os.mkdir, str(marker))}, path)
    with pytest.raises(pickle.UnpicklingError):
        CheckpointLoader.load_checkpoint(url, 'cpu')
    assert not marker.exists()
    shutil.copy(first_run[0].last, path)
    assert 'optimizer' in CheckpointLoader.load_checkpoint(url, 'cpu')


@lite_only
def test_deformable_attention_takes_its_pytorch_path_beside_a_gpu():
    result = python("""
import lct_mm, mmcv.utils, sys
mmcv.utils.IS_CUDA_AVAILABLE = True
import mmcv.ops
assert sys.modules['mmcv.ops.multi_scale_deform_attn'].IS_CUDA_AVAILABLE is False
""")
    assert result.returncode == 0, result.stderr


def test_apples_gpu_is_taken_only_when_asked(monkeypatch):
    monkeypatch.setattr('mmengine.device.utils.DEVICE', 'mps')
    assert default_device() == 'cpu'
