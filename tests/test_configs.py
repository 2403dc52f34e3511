import pytest
import torch
from helpers import python
from mmengine import Config
from mmengine.registry import (
    MODELS,
    OPTIM_WRAPPER_CONSTRUCTORS,
    PARAM_SCHEDULERS,
    init_default_scope,
)

import lct_mm

sizes = pytest.mark.parametrize('arch', ['tiny', 'small', 'base'])


def shipped(arch):
    init_default_scope('mmdet')
    return Config.fromfile(lct_mm.config(f'ssdlite_lct_{arch}_coco'))


@sizes
def test_the_resolved_config_is_table_2(arch):
    cfg = shipped(arch)
    assert cfg.model.backbone == dict(
        type='LcT',
        arch=arch,
        window_sizes=(8, 4, 2, 1),
        out_indices=(0, 1, 2, 3),
        drop_path_rate=0.1,
    )
    assert cfg.train_cfg.max_epochs == 60
    assert cfg.train_dataloader.batch_size == cfg.auto_scale_lr.base_batch_size == 32
    assert cfg.optim_wrapper.optimizer == dict(type='AdamW', lr=2e-4, weight_decay=0.03)
    dataset = cfg.train_dataloader.dataset
    assert dataset.type == 'CocoDataset'  # not repeated
    assert [step.type for step in dataset.pipeline] == [
        *('LoadImageFromFile', 'LoadAnnotations', 'FilterAnnotations'),
        *('MinIoURandomCrop', 'Resize', 'RandomFlip', 'PhotoMetricDistortion'),
        'PackDetInputs',
    ]
    for loader in (cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader):
        (resize,) = [step for step in loader.dataset.pipeline if step.type == 'Resize']
        assert (resize.scale, resize.keep_ratio) == ((320, 320), False)


@pytest.mark.filterwarnings('ignore:Detected call of')
def test_the_learning_rate_over_time_is_table_2():
    cfg, steps = shipped('base'), 100
    optimizer = torch.optim.AdamW([torch.zeros(1)], lr=cfg.optim_wrapper.optimizer.lr)
    schedulers = [PARAM_SCHEDULERS.build(dict(s, optimizer=optimizer)) for s in cfg.param_scheduler]
    rates = []
    for step in range(1, 60 * steps + 1):
        rates.append(optimizer.param_groups[0]['lr'] / 2e-4)
        for scheduler in schedulers:
            if not scheduler.by_epoch or step % steps == 0:
                scheduler.step()
    assert rates[:600] == pytest.approx(torch.linspace(1e-3, 1, 600).tolist(), rel=1e-5)
    by_epoch = [1] * 29 + [0.1] * 10 + [1e-2] * 7 + [1e-3] * 5 + [1e-4] * 3
    assert rates[600::steps] == pytest.approx(by_epoch)


def test_only_norms_and_biases_escape_weight_decay():
    cfg = shipped('tiny')
    paramwise = cfg.optim_wrapper.pop('paramwise_cfg')
    constructor = OPTIM_WRAPPER_CONSTRUCTORS.get('DefaultOptimWrapperConstructor')
    groups = constructor(cfg.optim_wrapper, paramwise)(
        MODELS.build(cfg.model)
    ).optimizer.param_groups
    decays = {(group['params'][0].dim() > 1, group['weight_decay']) for group in groups}
    assert decays == {(True, 0.03), (False, 0)}


def test_the_anchors_lie_on_the_real_maps():
    model = MODELS.build(shipped('tiny').model).eval()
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
def test_an_unknown_name_lists_the_known(name):
    with pytest.raises(lct_mm.InputError, match='ssdlite_lct_tiny_coco'):
        lct_mm.config(name)
