"""What makes training faster changes no loss, gradient or score."""

import copy
import pickle
import statistics
from unittest import mock

import pytest
import torch
from helpers import micro_model
from hypothesis import given
from hypothesis import strategies as st
from mmengine import ConfigDict
from mmengine.optim import OptimWrapper
from mmengine.registry import MODELS, init_default_scope
from mmengine.structures import InstanceData, PixelData
from torch.testing import assert_close

from lct_mm.bench.speed.candidates import resolve_candidate
from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.common.devices import FIRST_GOOD_CPU_BF16
from lct_mm.configuration.dummy_data import dummy_batch
from lct_mm.configuration.reading import paper_config
from lct_mm.engine.acceleration import accelerate, set_training_precision
from lct_mm.engine.hooks.shared_classes import share_class_weights
from lct_mm.engine.precision import choose_precision
from lct_mm.engine.segmentation_loss import FastSegmentationLoss, has_standard_segmentation_loss
from lct_mm.engine.ssd_loss import BatchedSSDLoss, has_standard_ssd_loss
from lct_mm.tasks import DETECTION, get_task
from lct_mm.upstream.batch_norm import BatchNorm

each_task = pytest.mark.parametrize('task', ['cls', 'det', 'seg'])


def losses_and_gradients(model, batch, batch_statistics=True):
    """Return the losses and each parameter's gradient in one training step, both by name.

    Without ``batch_statistics``, every BatchNorm uses its running statistics.
    """
    torch.manual_seed(0)
    model.train()
    for module in model.modules():
        if isinstance(module, BatchNorm):
            module.train(batch_statistics)
    data = model.data_preprocessor(copy.deepcopy(batch), True)
    total, losses = model.parse_losses(model(**data, mode='loss'))
    model.zero_grad()
    total.backward()
    gradients = {
        name: parameter.grad
        for name, parameter in model.named_parameters()
        if parameter.grad is not None
    }
    return {name: value for name, value in losses.items() if 'loss' in name}, gradients


def assert_gradients_close(found, expected, tolerance):
    """Check each parameter's gradient on its own, so that a large one cannot hide a wrong one."""
    assert found.keys() == expected.keys()
    # Some gradients are zero apart from rounding, such as that of a bias before a BatchNorm.
    floor = 0.01 * torch.stack([gradient.norm() for gradient in expected.values()]).median()
    errors = {
        name: ((found[name] - gradient).norm() / (gradient.norm() + floor)).item()
        for name, gradient in expected.items()
    }
    assert {name: error for name, error in errors.items() if not error < tolerance} == {}
    assert statistics.median(errors.values()) < tolerance / 5


def accelerated_copy(model, precision):
    fast = copy.deepcopy(model)
    accelerate(fast)
    set_training_precision(fast, precision)
    return copy.deepcopy(fast)  # The EMA and the memory check also copy an accelerated model.


@each_task
@pytest.mark.parametrize(
    ('precision', 'loss_tolerance', 'gradient_tolerance'),
    [('fp32', 1e-5, 1e-3), ('bf16', 0.005, 0.25)],
)
def test_a_step_is_the_libraries_own_and_evaluation_stays_in_fp32(
    task, precision, loss_tolerance, gradient_tolerance, tmp_path
):
    if precision == 'bf16' and torch.__version__ < FIRST_GOOD_CPU_BF16:
        pytest.skip('bf16 is not the default on this PyTorch')
    cfg, stock = micro_model(task, tmp_path)
    if (task, precision) == ('det', 'bf16'):
        # Rounding would change which negatives are the hardest, so all of them are used.
        stock.bbox_head.train_cfg['neg_pos_ratio'] = 10**6
    fast = accelerated_copy(stock, precision)
    batch = dummy_batch(get_task(cfg), stock, 4, (160, 160))
    image = torch.randn(2, 3, 64, 64)
    with torch.no_grad():
        assert_close(fast(image), stock(image), atol=1e-4, rtol=1e-4)
    dtypes = set()
    fast.backbone.stem.register_forward_hook(lambda _, __, output: dtypes.add(output.dtype))
    # In this random network, batch statistics amplify bf16's rounding until the gradient is off by
    # more than a third, with or without acceleration. Running statistics do not.
    batch_statistics = precision == 'fp32'
    losses, gradients = losses_and_gradients(fast, batch, batch_statistics)
    stock_losses, stock_gradients = losses_and_gradients(stock, batch, batch_statistics)
    assert dtypes == {dict(fp32=torch.float32, bf16=torch.bfloat16)[precision]}
    assert_close(losses, stock_losses, rtol=loss_tolerance, atol=0)
    assert_gradients_close(gradients, stock_gradients, gradient_tolerance)
    assert fast.state_dict().keys() == stock.state_dict().keys()


@given(st.lists(st.integers(0, 6), min_size=1, max_size=4), st.integers(0, 99), st.booleans())
def test_the_ssd_loss_and_its_gradients_are_mmdets(counts, seed, one_chunk):
    torch.manual_seed(seed)
    init_default_scope('mmdet')
    anchors = dict(strides=[8, 16], ratios=[[2], [2]], min_sizes=[12, 24], max_sizes=[24, 48])
    head = dict(type='SSDHead', num_classes=3, in_channels=[4, 4])
    head.update(anchor_generator=dict(anchors, type='SSDAnchorGenerator'))
    head = MODELS.build(ConfigDict(head, train_cfg=paper_config(DETECTION).model.train_cfg))
    assert has_standard_ssd_loss(head)
    outputs = head([torch.randn(len(counts), 4, side, side) for side in (8, 4)])
    objects = []
    for count in counts:
        # On a coarse grid, so that boxes tie and compete for anchors.
        corners, sides = 8.0 * torch.randint(6, (count, 2)), 4.0 * torch.randint(1, 8, (count, 2))
        boxes = torch.cat([corners, corners + sides], dim=1)
        objects.append(InstanceData(bboxes=boxes, labels=torch.randint(3, (count,))))
    metas = [dict(img_shape=(64, 64), pad_shape=(64 - 16 * i, 64)) for i in range(len(counts))]
    results = []
    with mock.patch.dict(
        'lct_mm.engine.ssd_loss.OVERLAPS_PER_CHUNK', cpu=10**9 if one_chunk else 100
    ):
        for loss in (BatchedSSDLoss(head), head.loss_by_feat):
            parts = loss(*outputs, objects, metas).values()
            sums = [sum(part).sum() if isinstance(part, list) else part for part in parts]
            results.append((sums, torch.autograd.grad(sum(sums), [*outputs[0], *outputs[1]])))
    assert_close(*results)


def test_other_ssd_settings_keep_mmdets_loss(tmp_path):
    extra = "model['train_cfg'] = dict(assigner=dict(neg_iou_thr=0.4))"
    assert not has_standard_ssd_loss(micro_model('det', tmp_path, extra)[1].bbox_head)


def test_the_ssd_loss_does_not_wait_for_the_device_for_each_image(tmp_path):
    cfg, model = micro_model('det', tmp_path)
    accelerate(model.train())
    waits = []
    for size in (2, 8):
        data = model.data_preprocessor(dummy_batch(get_task(cfg), model, size, (160, 160)), True)
        with torch.autograd.profiler.profile() as profile:
            model(**data, mode='loss')
        names = [
            event.name
            for event in profile.function_events
            if not event.cpu_parent or 'where' in event.cpu_parent.name
        ]
        waits.append(names.count('aten::nonzero') + names.count('aten::item'))
    assert 0 < waits[0] < 20
    assert waits[1] - waits[0] < 8 - 2  # One wait per image would add this many.


@pytest.mark.parametrize('corners', [False, True])
def test_the_segmentation_loss_its_gradient_and_the_accuracy_are_mmsegs(corners):
    from mmseg.structures import SegDataSample

    init_default_scope('mmseg')
    criteria = [dict(type='CrossEntropyLoss', avg_non_ignore=True), dict(type='DiceLoss')]
    head = dict(type='FCNHead', in_channels=4, channels=4, num_classes=5, align_corners=corners)
    head = MODELS.build(dict(head, loss_decode=criteria))
    assert has_standard_segmentation_loss(head)
    logits, masks = torch.randn(2, 5, 5, 7, requires_grad=True), torch.randint(6, (2, 1, 37, 50))
    samples = [SegDataSample(gt_sem_seg=PixelData(data=m.masked_fill(m == 5, 255))) for m in masks]
    results = []
    for loss in (FastSegmentationLoss(head), head.loss_by_feat):
        found = {name: value.sum() for name, value in loss(logits, samples).items()}
        results.append((found, torch.autograd.grad(found['loss_ce'] + found['loss_dice'], logits)))
    assert_close(*results)


def test_the_choice_is_said_can_be_overridden_and_leaves_fp32_checkpoints(project, monkeypatch):
    monkeypatch.setattr('lct_mm.engine.precision.supports_bf16', lambda _: False)
    cpu = ('--device', 'cpu', '--resume', '--epochs')
    assert 'on cpu in fp32, with 1 threads' in project.train(*cpu, 1, '--amp').ok().out
    assert 'on cpu in bf16' in project.train(*cpu, 2, '--precision', 'bf16').ok().out
    state = read_checkpoint(project.last)['state_dict']
    assert {tensor.dtype for tensor in state.values()} == {torch.float32, torch.int64}
    assert 'in fp32' in project.train(*cpu, 3, '--no-amp').ok().out
    project.train(*cpu, 4, '--precision', 'fp16').refused('needs a GPU')
    project.train('--device', 'tpu', '--resume').refused('--device')


def test_bf16_is_the_default_only_where_it_is_faster(monkeypatch):
    monkeypatch.setattr('lct_mm.engine.precision.supports_bf16', lambda _: True)
    for name, expected in (
        ('lct_tiny', 'bf16'),
        ('mobilenet_v2', 'bf16'),
        ('mobilevit_xxs', 'fp32'),
    ):
        model = resolve_candidate(name).model
        assert choose_precision(model.cfg, model.build(), 'cpu') == expected


def test_a_test_is_in_fp32_unless_told(finished, project_of):
    checkpoint, project, found = finished('cls')[0].last, project_of('cls'), []
    for flags in ((), ('--precision', 'fp32'), ('--precision', 'bf16')):
        project.test(checkpoint, '--out', out := project.root / 'out.pkl', *flags).ok()
        found.append(
            torch.stack([sample['pred_score'] for sample in pickle.loads(out.read_bytes())])
        )
    assert torch.equal(found[0], found[1])
    assert 0 < (found[0] - found[2]).abs().max() < 0.05


def test_shared_class_weights_give_mmdets_loss_and_stay_shared(tmp_path):
    cfg, model = micro_model('det', tmp_path)
    stock, batch = copy.deepcopy(model), dummy_batch(get_task(cfg), model, 3, (96, 96))
    share_class_weights(model.bbox_head)
    stock.load_state_dict(model.state_dict())
    assert_close(losses_and_gradients(model, batch)[0], losses_and_gradients(stock, batch)[0])
    model.zero_grad()

    conv = model.bbox_head.cls_convs[2][-1]
    before = conv.weight.detach().unflatten(0, (6, 4)).clone()
    optimizer = OptimWrapper(torch.optim.AdamW(model.parameters(), 0.01))
    for _ in range(2):
        model.train_step(copy.deepcopy(batch), optimizer)
    after = conv.weight.detach().unflatten(0, (6, 4))
    assert (after - before)[:, :3].abs().max() > 0.01
    assert_close(after[:, :3], after[:1, :3].expand_as(after[:, :3]))
    assert not torch.allclose(after[0, 3], after[1, 3])


def test_the_ssd_initialiser_starts_every_anchor_as_background(tmp_path):
    extra = "model['bbox_head']['init_cfg'] = dict(_delete_=True, type='LcTSSDInit', prior=0.02)"
    head = micro_model('det', tmp_path, extra)[1].bbox_head
    head.init_weights()
    for level in head([torch.randn(2, channels, 4, 4) for channels in head.in_channels])[0]:
        background = level.unflatten(1, (6, 4)).softmax(dim=2)[:, :, -1]
        assert_close(background, torch.full_like(background, 0.98), atol=0.005, rtol=0)


def test_a_layer_norms_gradients_are_right_over_many_bf16_tokens():
    model = torch.nn.ModuleDict(dict(norm=torch.nn.LayerNorm(8)))
    set_training_precision(model, 'bf16')
    output = model.norm(torch.randn(100_000, 8).bfloat16())
    output.sum().backward()
    assert output.dtype == torch.bfloat16
    torch.testing.assert_close(model.norm.bias.grad, torch.full((8,), 100_000.0))
