import math
from types import SimpleNamespace

import pytest
import torch
from helpers import python
from mmengine import Config
from mmengine.optim import OptimWrapper, build_optim_wrapper
from mmengine.registry import MODELS, init_default_scope
from mmengine.runner import EpochBasedTrainLoop, Runner

import lct_mm
from lct_mm.configuration.overrides import load_config
from lct_mm.configuration.shipped import shipped_configs
from lct_mm.models.layers.focus import focus_groups

SIZES = ('tiny', 'small', 'base')
ABLATIONS = ('baseline', 'windows_7771', 'windows_4221', 'mlp', 'all_bn', 'all_ln', 'dilation_3')
SEGMENTATION = ['RandomResize', 'RandomCrop', 'RandomFlip', 'PhotoMetricDistortion']
STEPS_AN_EPOCH = 100

#: Length, batch, rate, decay, warm-up in steps, windows and augmentation.
TABLE_2 = {
    'lct_{}_imagenet': (
        *(dict(max_epochs=300), 700, 6.84e-4, 0.05, 20 * STEPS_AN_EPOCH, (7, 4, 2, 1)),
        ['RandomResizedCrop', 'RandomFlip'],
    ),
    'ssdlite_lct_{}_coco': (
        *(dict(max_epochs=60), 32, 2e-4, 0.03, 600, (8, 4, 2, 1)),
        ['MinIoURandomCrop', 'Resize', 'RandomFlip', 'PhotoMetricDistortion'],
    ),
    'deeplabv3_lct_{}_coco': (
        dict(max_epochs=50),
        16,
        6e-5,
        0.02,
        1500,
        (8, 4, 2, 2),
        SEGMENTATION,
    ),
    'deeplabv3_lct_{}_vocaug': (
        *(dict(max_iters=40_000), 16, 1e-5, 0.01, 1500, (8, 4, 2, 2)),
        SEGMENTATION,
    ),
}


def shipped(name):
    cfg = Config.fromfile(lct_mm.config(name))
    init_default_scope(cfg.default_scope)
    return cfg


def rates_over_time(cfg):
    """Each step's rate, from schedulers that a Runner builds and that step as its hook does."""
    epochs = cfg.train_cfg.get('max_epochs', 1)
    steps = cfg.train_cfg.get('max_iters', epochs * STEPS_AN_EPOCH)
    optimizer = OptimWrapper(torch.optim.AdamW([torch.zeros(1)], cfg.optim_wrapper.optimizer.lr))
    runner = SimpleNamespace(
        _train_loop=EpochBasedTrainLoop.__new__(EpochBasedTrainLoop),
        max_epochs=epochs,
        max_iters=steps,
        train_dataloader=range(STEPS_AN_EPOCH),
        logger=SimpleNamespace(debug=str),
    )
    schedulers = Runner._build_param_scheduler(runner, cfg.param_scheduler, optimizer)
    optimizer.step()
    rates = []
    for step in range(1, steps + 1):
        rates.append(optimizer.param_groups[0]['lr'])
        for scheduler in schedulers:
            if not scheduler.by_epoch or step % STEPS_AN_EPOCH == 0:
                scheduler.step()
    return torch.tensor(rates, dtype=torch.double)


def check_schedule(cfg, rate, warm_up, steps_down=()):
    rates = rates_over_time(cfg)
    after = torch.arange(warm_up, len(rates), dtype=torch.double)
    decay = (1 + torch.cos(math.pi * (after - warm_up) / len(after))) / 2
    if steps_down:
        decay = 0.1 ** sum((after >= epoch * STEPS_AN_EPOCH).double() for epoch in steps_down)
    expected = torch.cat([torch.linspace(1e-3, 1, warm_up, dtype=torch.double), decay])
    torch.testing.assert_close(rates / rate, expected, atol=1e-9, rtol=1e-6)


@pytest.mark.parametrize('arch', SIZES)
@pytest.mark.parametrize('family', TABLE_2)
def test_the_resolved_config_and_its_rate_over_time_are_table_2(family, arch):
    length, batch, rate, decay, warm_up, windows, augmentation = TABLE_2[family]
    cfg = shipped(family.format(arch))
    backbone = cfg.model.backbone
    assert (backbone.arch, backbone.window_sizes, backbone.drop_path_rate) == (arch, windows, 0.1)
    assert length.items() <= dict(cfg.train_cfg).items()
    passes = cfg.optim_wrapper.get('accumulative_counts', 1)
    assert cfg.train_dataloader.batch_size * passes == cfg.auto_scale_lr.base_batch_size == batch
    assert cfg.optim_wrapper.optimizer == dict(type='AdamW', lr=rate, weight_decay=decay)
    steps = [step.type for step in cfg.train_dataloader.dataset.pipeline]  # so it is not repeated
    plumbing = ('Load', 'Filter', 'Pack')
    assert [step for step in steps if not any(word in step for word in plumbing)] == augmentation
    assert cfg.test_dataloader == cfg.val_dataloader
    check_schedule(cfg, rate, warm_up, (35, 45, 52, 57) if 'ssdlite' in family else ())


@pytest.mark.parametrize('row', ABLATIONS)
def test_an_ablation_is_small_on_the_short_schedule_with_one_change(row):
    cfg, full = shipped(f'lct_small_imagenet_{row}'), shipped('lct_small_imagenet')
    assert cfg.train_cfg.max_epochs == 50
    check_schedule(cfg, 2.73e-4, 10 * STEPS_AN_EPOCH)
    changes = [
        key for key, value in cfg.model.backbone.items() if full.model.backbone.get(key) != value
    ]
    assert len(changes) == (row != 'baseline')
    assert (cfg.train_dataloader, cfg.custom_hooks) == (full.train_dataloader, full.custom_hooks)


@pytest.mark.parametrize(
    ('name', 'size'),
    [
        ('ssdlite_lct_base_coco', 320),
        ('deeplabv3_lct_base_coco', 512),
        ('deeplabv3_lct_base_vocaug', 512),
    ],
)
def test_scoring_squeezes_the_image_to_a_square_and_leaves_the_labels_alone(name, size):
    _, resize, labels, _ = shipped(name).test_dataloader.dataset.pipeline
    assert resize == dict(type='Resize', scale=(size, size), keep_ratio=False)
    assert 'Load' in labels.type


@pytest.mark.parametrize('family', TABLE_2)
def test_only_norms_and_biases_escape_weight_decay(family):
    cfg = shipped(family.format('tiny'))
    groups = build_optim_wrapper(MODELS.build(cfg.model), cfg.optim_wrapper).optimizer.param_groups
    decays = {(group['params'][0].dim() > 1, group['weight_decay']) for group in groups}
    assert decays == {(True, TABLE_2[family][3]), (False, 0)}


@pytest.mark.parametrize('name', [name for name in shipped_configs() if 'focus_lct' in name])
def test_a_focus_config_differs_from_lcts_in_its_groups_alone(name):
    focus, lct = shipped(name).to_dict(), shipped(name.replace('focus_', '')).to_dict()
    lct['model']['backbone'].pop('window_sizes')
    lct['model']['backbone']['type'] = 'FocusLcT'
    if 'starts_from' in lct:
        lct['starts_from'] = name.replace('vocaug', 'coco')
    assert focus == lct


@pytest.mark.parametrize(
    'name',
    ['focus_swin_tiny_imagenet', 'ssdlite_focus_swin_tiny_coco', 'deeplabv3_focus_lct_tiny_coco'],
)
def test_a_focus_model_runs_and_its_w_is_not_decayed(name):
    cfg = shipped(name)
    model = MODELS.build(cfg.model).eval()
    model(torch.zeros(1, 3, 64, 64))
    groups = build_optim_wrapper(model, cfg.optim_wrapper).optimizer.param_groups
    decays = {id(group['params'][0]): group['weight_decay'] for group in groups}
    assert {decays[id(each.focus_weight)] for each in focus_groups(model).values()} == {0}


@pytest.mark.parametrize('name', shipped_configs())
def test_every_config_loads_and_is_fully_merged(name):
    assert '_delete_' not in str(load_config(name).to_dict()['train_dataloader'])


def test_the_anchors_lie_on_the_real_maps():
    model = MODELS.build(shipped('ssdlite_lct_tiny_coco').model).eval()
    maps = model.extract_feat(torch.zeros(1, 3, 320, 320))
    anchors = model.bbox_head.prior_generator
    assert [round(320 / each.shape[-1]) for each in maps] == [s for s, _ in anchors.strides]
    levels = anchors.grid_priors([each.shape[-2:] for each in maps], device='cpu')
    assert sum(map(len, levels)) == 51_204


def test_a_config_anywhere_inherits_under_plain_mmengine(tmp_path):
    (tmp_path / 'my.py').write_text(
        "_base_ = __import__('lct_mm').config('ssdlite_lct_small_coco')\n"
        'model = dict(bbox_head=dict(num_classes=3))'
    )
    result = python(
        "from mmengine import Config; model = Config.fromfile('my.py').model\n"
        'print(model.backbone.arch, model.bbox_head.num_classes)',
        cwd=tmp_path,
    )
    assert result.stdout == 'small 3\n', result.stderr


@pytest.mark.parametrize('name', ['ssdlite_lct_huge_coco', 'coco_det', '../setup'])
def test_an_unknown_name_gets_the_nearest_known_ones(name):
    with pytest.raises(lct_mm.InputError, match=r'nearest in .*configs: \w*lct_'):
        lct_mm.config(name)
