import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lct_mm import LcTWarmCosineLR
from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.configuration.batch import plan_batch
from lct_mm.configuration.building import build_inference_model
from lct_mm.configuration.editor import ConfigEditor
from lct_mm.configuration.image_size import set_image_size
from lct_mm.configuration.options import TrainOptions, apply_options
from lct_mm.configuration.overrides import load_config
from lct_mm.configuration.reading import read_config
from lct_mm.configuration.schedule import scale_recipe
from lct_mm.configuration.warm_up import shorten_warm_up
from lct_mm.inference.pipeline import ImagePipeline


def test_epochs_keep_each_phases_fraction():
    scale_recipe(editor := ConfigEditor('ssdlite_lct_tiny_coco'), epochs=12)
    warm_up, steps = editor.cfg.param_scheduler
    assert (editor.cfg.train_cfg.max_epochs, warm_up.end, steps.milestones) == (
        12,
        120,
        [7, 9, 10, 11],
    )
    scale_recipe(editor := ConfigEditor('lct_tiny_imagenet'), epochs=3)
    warm_up, cosine = editor.cfg.param_scheduler
    assert warm_up.end == cosine.begin == pytest.approx(0.2)


def test_epochs_of_a_run_that_counts_iterations(project_of):
    project = project_of('voc')
    scale_recipe(
        editor := ConfigEditor(load_config(project.config, data_root=project.data)), epochs=10
    )
    assert (editor.cfg.train_cfg.max_iters, editor.cfg.train_cfg.val_interval) == (10 * 8 // 2, 20)


def test_a_batch_size_keeps_the_images_seen_and_is_the_total():
    scale_recipe(editor := ConfigEditor('deeplabv3_lct_tiny_vocaug'), batch_size=4)
    cfg = editor.cfg
    assert (cfg.train_cfg.max_iters, cfg.param_scheduler[0].end) == (160_000, 6000)
    assert (cfg.auto_scale_lr.base_batch_size, cfg.optim_wrapper.optimizer.lr) == (4, 5e-6)
    scale_recipe(editor := ConfigEditor('lct_tiny_imagenet'), batch_size=64)
    assert (editor.cfg.optim_wrapper.accumulative_counts, editor.cfg.param_scheduler[0].end) == (
        1,
        20,
    )


def test_a_rate_takes_the_schedules_floor_along():
    scale_recipe(
        editor := ConfigEditor('mmseg::fcn/fcn_r50-d8_4xb2-40k_cityscapes-512x1024.py'), lr=1e-4
    )
    assert editor.cfg.param_scheduler[0].eta_min == 1e-6


@pytest.mark.parametrize('side', [160, 416])
def test_the_anchors_follow_the_image_size(side):
    set_image_size(editor := ConfigEditor('ssdlite_lct_tiny_coco'), side)
    model = build_inference_model(editor.cfg)
    assert ImagePipeline(editor.cfg).input_size(model) == (side, side)
    maps = model.extract_feat(torch.zeros(1, 3, side, side))
    for level in model.bbox_head.prior_generator.grid_priors(
        [m.shape[2:] for m in maps], device='cpu'
    ):
        assert ((level[:, 0] + level[:, 2]) / 2).mean() == pytest.approx(side / 2, abs=4)
    assert editor.cfg.model.bbox_head.anchor_generator.max_sizes[-1] == side


def test_a_mosaics_border_and_the_hooks_follow_too():
    set_image_size(editor := ConfigEditor('mmdet::yolox/yolox_s_8xb8-300e_coco.py'), 320)
    assert editor.cfg.train_dataloader.dataset.pipeline[1].border == (-160, -160)
    cfg = read_config('mmdet::rtmdet/rtmdet_s_8xb32-300e_coco.py')
    editor = apply_options(cfg, TrainOptions(epochs=30, image_size=320))
    hook = editor.cfg.custom_hooks[1]
    assert (hook.switch_epoch, hook.switch_pipeline[2].scale) == (28, (320, 320))
    assert editor.cfg.train_cfg.dynamic_intervals == [(28, 1)]


def test_the_flags_train_together_and_other_anchors_are_refused_later(project_of):
    project = project_of('det')
    out = (
        project.train('--epochs', 1, '--batch-size', 5, '--lr', '3e-4', '--image-size', 96).ok().out
    )
    assert 'Total batch 5' in out
    assert 'learning rate 0.0003' in out
    assert '--image-size 96' in project.test(project.work / 'epoch_1.pth').ok().out
    other = ['model.bbox_head.anchor_generator.min_sizes=[8,8,8,8,8,8]']
    project.test(project.work / 'epoch_1.pth', options=other).refused('anchors', 'saved beside it')
    project.config = project.work / 'my.py'
    project.test(project.work / 'epoch_1.pth').ok()


@pytest.mark.parametrize('steps', [0.5, 1.5, 2.5])
def test_a_warm_up_of_hardly_a_step_still_reaches_the_rate(steps, project_of):
    project = project_of('cls')
    project.extend_config(f"""
train_dataloader['batch_size'] = 2
train_dataloader['dataset'] = dict(indices=8)
param_scheduler = [
    dict(type='LinearLR', start_factor=1e-3, end={2 * steps / 4}, convert_to_iter_based=True)
]""")
    project.train('--epochs', 1, '--lr', 0.01).ok()
    log = read_checkpoint(project.work / 'epoch_1.pth')['message_hub']['log_scalars']
    assert log['train/lr'].current() == pytest.approx(0.01)


@pytest.mark.parametrize('flags', [('--epochs', 0), ('--lr', 'nan'), ('--image-size', '64x96')])
def test_a_bad_flag_is_refused(flags, cli):
    cli('train', 'lct_tiny_imagenet', *flags).refused(flags[0])


@pytest.mark.parametrize('length', [1, 2, 40, 420])
def test_the_schedule_fits_any_length(length):
    optimizer = torch.optim.SGD([torch.zeros(1)], 1.0)
    scheduler, rates = LcTWarmCosineLR(optimizer, end=length, by_epoch=False), []
    for _ in range(length):
        rates.append(optimizer.param_groups[0]['lr'])
        optimizer.step()
        scheduler.step()
    peak = rates.index(1.0)
    assert peak == max(0, -(-length // 20) - 1)
    assert rates[:peak] == sorted(rates[:peak])
    assert rates[peak:] == sorted(rates[peak:], reverse=True)
    assert min(rates) > 0
    assert length < 40 or rates[-1] < 0.01


@pytest.mark.parametrize(
    ('name', 'total', 'lr'),
    [
        ('ssdlite_lct_base_coco', 128, 2e-4 * (128 / 32) ** 0.5),
        ('mmdet::retinanet/retinanet_r50_fpn_1x_coco.py', 128, 0.01 * 128 / 16),
    ],
)
def test_the_batch_size_is_for_each_process(name, total, lr):
    for scaling in (None, True):
        options = TrainOptions(batch_size=16, auto_scale_lr=scaling)
        cfg = apply_options(read_config(name), options, processes=8).cfg
        plan = plan_batch(cfg, 8)
        assert (plan.size, plan.total) == (16, total)
        assert cfg.optim_wrapper.optimizer.lr * plan.lr_factor == pytest.approx(lr)


@given(st.integers(1, 20_000), st.integers(1, 300), st.integers(1, 500))
def test_a_warm_up_takes_a_tenth_at_most_and_the_next_phase_follows(steps, epochs, epoch_length):
    phases = [
        dict(type='LinearLR', start_factor=0.1, by_epoch=False, end=steps),
        dict(type='CosineAnnealingLR', by_epoch=False, begin=steps),
    ]
    change = shorten_warm_up(phases, epochs * epoch_length, epoch_length)
    assert phases[0]['end'] == phases[1]['begin'] == min(steps, int(0.1 * epochs * epoch_length))
    assert bool(change) == (phases[0]['end'] != steps)


def test_a_small_batch_on_little_data_still_reaches_the_learning_rate(project_of):
    project = project_of('cls')
    project.extend_config(
        "param_scheduler = [dict(type='LinearLR', start_factor=1e-3, by_epoch=False, end=500)]"
    )
    out = project.train('--batch-size', 2, '--epochs', 5, '--lr', 0.01).ok().out
    assert 'is cut to 10% of this run' in out
    log = read_checkpoint(project.work / 'epoch_5.pth')['message_hub']['log_scalars']
    assert log['train/lr'].data[0][2:] == pytest.approx(0.01)
