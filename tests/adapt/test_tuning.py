import pytest
import torch

from lct_mm import LcTWarmCosineLR
from lct_mm.adapt import tuning
from lct_mm.adapt.draft import Draft
from lct_mm.engine.config import load_config
from lct_mm.engine.fit import model_of
from lct_mm.engine.images import ImagePipeline
from lct_mm.models.weights import read_checkpoint


def test_epochs_keep_each_phases_share():
    tuning.set_epochs(draft := Draft('ssdlite_lct_tiny_coco'), 12)
    warm_up, steps = draft.cfg.param_scheduler
    assert (draft.cfg.train_cfg.max_epochs, warm_up.end, steps.milestones) == (
        12,
        120,
        [7, 9, 10, 11],
    )
    tuning.set_epochs(draft := Draft('lct_tiny_imagenet'), 3)
    warm_up, cosine = draft.cfg.param_scheduler
    assert warm_up.end == cosine.begin == pytest.approx(0.2)


def test_epochs_of_a_run_that_counts_iterations(project_of):
    project = project_of('voc')
    tuning.set_epochs(draft := Draft(load_config(project.config, data_root=project.data)), 10)
    assert (draft.cfg.train_cfg.max_iters, draft.cfg.train_cfg.val_interval) == (10 * 8 // 2, 20)


def test_a_batch_size_keeps_the_images_seen_and_is_the_total():
    tuning.set_batch_size(draft := Draft('deeplabv3_lct_tiny_vocaug'), 4, scale_rate=True)
    cfg = draft.cfg
    assert (cfg.train_cfg.max_iters, cfg.param_scheduler[0].end) == (160_000, 6000)
    assert (cfg.auto_scale_lr.base_batch_size, cfg.optim_wrapper.optimizer.lr) == (4, 5e-6)
    tuning.set_batch_size(draft := Draft('lct_tiny_imagenet'), 64, scale_rate=False)
    assert (draft.cfg.optim_wrapper.accumulative_counts, draft.cfg.param_scheduler[0].end) == (
        1,
        20,
    )


def test_a_rate_takes_the_schedules_floor_along():
    tuning.set_rate(draft := Draft('mmseg::fcn/fcn_r50-d8_4xb2-40k_cityscapes-512x1024.py'), 1e-4)
    assert draft.cfg.param_scheduler[0].eta_min == 1e-6


@pytest.mark.parametrize('side', [160, 416])
def test_the_anchors_follow_the_image_size(side):
    tuning.set_image_size(draft := Draft('ssdlite_lct_tiny_coco'), side)
    model = model_of(draft.cfg)
    assert ImagePipeline(draft.cfg).input_size(model) == (side, side)
    maps = model.extract_feat(torch.zeros(1, 3, side, side))
    for level in model.bbox_head.prior_generator.grid_priors(
        [m.shape[2:] for m in maps], device='cpu'
    ):
        assert ((level[:, 0] + level[:, 2]) / 2).mean() == pytest.approx(side / 2, abs=4)
    assert draft.cfg.model.bbox_head.anchor_generator.max_sizes[-1] == side


def test_a_mosaics_border_and_the_hooks_follow_too():
    tuning.set_image_size(draft := Draft('mmdet::yolox/yolox_s_8xb8-300e_coco.py'), 320)
    assert draft.cfg.train_dataloader.dataset.pipeline[1].border == (-160, -160)
    tuning.Tuning(30, image_size=320).apply(
        draft := Draft('mmdet::rtmdet/rtmdet_s_8xb32-300e_coco.py')
    )
    hook = draft.cfg.custom_hooks[1]
    assert (hook.switch_epoch, hook.switch_pipeline[2].scale) == (28, (320, 320))
    assert draft.cfg.train_cfg.dynamic_intervals == [(28, 1)]


def test_the_flags_train_together_and_other_anchors_are_refused_later(project_of):
    project = project_of('det')
    out = (
        project.train('--epochs', 1, '--batch-size', 5, '--lr', '3e-4', '--image-size', 96).ok().out
    )
    assert 'Total batch 5' in out
    assert 'learning rate 0.0003' in out
    project.test(project.work / 'epoch_1.pth').refused('anchors', 'saved beside it')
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
