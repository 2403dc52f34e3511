import functools
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import randomize_weights
from mmengine import Config
from mmengine.optim import build_optim_wrapper
from mmengine.registry import MODELS, init_default_scope
from torch.nn.modules.batchnorm import _BatchNorm

import lct_mm
from lct_mm import InputError, LcT, adapt_config
from lct_mm.common.config_tree import walk
from lct_mm.configuration.building import build_inference_model
from lct_mm.configuration.dummy_data import dummy_batch
from lct_mm.configuration.reading import read_config
from lct_mm.tasks import get_task

RETINANET = 'mmdet::retinanet/retinanet_r50_fpn_1x_coco.py'
CAFFE = 'mmdet::fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py'
FCN = 'mmseg::fcn/fcn_r50-d8_4xb2-40k_cityscapes-512x1024.py'
RESNET = 'mmpretrain::resnet/resnet18_8xb32_in1k.py'
MEAN, STD = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]

#: Unlike families: the backbone to swap in, and the strides that the old one gives.
FAMILIES = {
    RETINANET: ('focus_swin_tiny', (4, 8, 16, 32)),
    CAFFE: ('lct_tiny', (4, 8, 16, 32)),
    'mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py': ('focus_lct_tiny', (4, 8, 16, 32)),
    'mmdet::faster_rcnn/faster-rcnn_r50-caffe-dc5_1x_coco.py': ('lct_tiny', (16,)),
    'mmdet::yolo/yolov3_d53_8xb8-320-273e_coco.py': ('lct_tiny', (8, 16, 32)),
    'mmdet::ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py': ('lct_small', (16, 32)),
    'mmdet::detr/detr_r18_8xb2-500e_coco.py': ('lct_tiny', (32,)),
    'mmseg::deeplabv3plus/deeplabv3plus_r18-d8_4xb2-80k_cityscapes-512x1024.py': (
        'focus_lct_tiny',
        (4, 8, 8, 8),
    ),
    'mmseg::ocrnet/ocrnet_hr18s_4xb2-40k_cityscapes-512x1024.py': ('lct_tiny', (4, 8, 16, 32)),
    'mmseg::segformer/segformer_mit-b0_8xb2-160k_ade20k-512x512.py': ('lct_base', (4, 8, 16, 32)),
    'mmpretrain::convnext/convnext-tiny_32xb128_in1k.py': ('lct_tiny', (32,)),
    'mmpretrain::vgg/vgg11_8xb32_in1k.py': ('lct_tiny', (32,)),
    'mmpretrain::resnet/resnet18_8xb16_cifar10.py': ('lct_tiny', (8,)),
}


@pytest.fixture
def adapted(tmp_path):
    def adapt(source, backbone='lct_tiny', child='', **options):
        if child:
            (path := tmp_path / 'child.py').write_text(f'_base_ = {source!r}\n{child}')
            source = path
        options.setdefault('from_scratch', not options.get('pretrained'))
        adapt.changes = adapt_config(
            source, backbone, tmp_path / 'new.py', overwrite=True, **options
        )
        return Config.fromfile(tmp_path / 'new.py')

    return adapt


@pytest.fixture
def weights(tmp_path):
    """A checkpoint whose record asks for an unusual normalisation."""
    state = {f'backbone.{k}': v for k, v in randomize_weights(LcT()).state_dict().items()}
    record = dict(normalization=dict(rgb=False, mean=[1.0, 2.0, 3.0], std=[4.0, 5.0, 6.0]))
    torch.save(dict(state_dict=state, meta=dict(lct_mm=record)), path := tmp_path / 'lct {{.pth')
    return path


def rates_and_decays(cfg):
    model = build_inference_model(cfg)
    wrapper = {**cfg.optim_wrapper, 'type': 'OptimWrapper'}
    groups = build_optim_wrapper(model, wrapper).optimizer.param_groups
    found = {id(p): (g['lr'], g['weight_decay']) for g in groups for p in g['params']}
    return {name: found[id(each)] for name, each in model.named_parameters()}


@pytest.mark.parametrize('source', FAMILIES, ids=lambda source: source.split('/')[0])
def test_a_family_keeps_its_strides_and_all_of_it_learns(source, adapted):
    backbone, strides = FAMILIES[source]
    cfg = adapted(source, backbone)
    assert not any(node.get('checkpoint') or node.get('pretrained') for node in walk(cfg.model))
    assert cfg.optim_wrapper.optimizer.keys() == {'type', 'lr', 'weight_decay'}
    cfg.model.get('data_preprocessor', {}).update(dict(size=(96, 96)) if 'mmseg' in source else {})
    for sampler in walk(cfg.model.get('train_cfg')):
        sampler.update(dict(num=8) if 'num' in sampler else {})
    model = build_inference_model(cfg).train()
    data = model.data_preprocessor(dummy_batch(get_task(cfg), model, 2, (96, 96)), True)
    sides = []
    model.backbone.register_forward_hook(lambda *call: sides.extend(m.shape[2] for m in call[2]))
    model.parse_losses(model(**data, mode='loss'))[0].backward()
    assert sides == [math.ceil(96 / stride) for stride in strides]
    assert all(each.grad is not None for each in model.backbone.parameters())
    assert all(each.training for each in model.modules() if isinstance(each, _BatchNorm))


@pytest.mark.parametrize(
    ('source', 'windows'), [(FCN, (8, 4, 4, 4)), (RETINANET, (8, 4, 2, 1)), (RESNET, (7, 4, 2, 1))]
)
def test_the_windows_suit_the_task_and_the_stride(source, windows, adapted):
    assert adapted(source).model.backbone.window_sizes == windows


@pytest.mark.parametrize(
    'source',
    [
        CAFFE,
        'mmdet::yolox/yolox_nano_8xb8-300e_coco.py',
        'mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py',
        'mmpretrain::mobilevit/mobilevit-xxsmall_8xb128_in1k.py',
    ],
)
def test_the_input_is_normalised_as_the_weights_expect(source, adapted, weights):
    def first_pixel(cfg):
        image = torch.tensor([10, 20, 30], dtype=torch.uint8).view(3, 1, 1).expand(3, 32, 32)
        return (
            build_inference_model(cfg)
            .data_preprocessor(dict(inputs=[image]))['inputs'][0, :, 0, 0]
            .tolist()
        )

    ours = [(value - mean) / std for value, mean, std in zip((30, 20, 10), MEAN, STD, strict=True)]
    assert first_pixel(adapted(source)) == pytest.approx(ours)
    assert first_pixel(adapted(source, pretrained=weights)) == pytest.approx(
        [9 / 4, 18 / 5, 27 / 6]
    )


def test_images_that_are_already_rgb_are_not_flipped(adapted, weights):
    torch.save(LcT().state_dict(), weights)
    found = adapted('mmpretrain::resnet/resnet18_8xb16_cifar10.py', pretrained=weights)
    assert (found.data_preprocessor.mean, found.data_preprocessor.to_rgb) == (MEAN, False)


def test_only_trained_weights_are_frozen(adapted, weights, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    cfg = adapted(RETINANET, pretrained=weights.name)
    assert (cfg.model.backbone.frozen_stages, cfg.model.backbone.norm_eval) == (1, True)
    monkeypatch.chdir('/')
    (model := build_inference_model(cfg)).init_weights()
    assert torch.equal(
        model.backbone.stem[0].conv.weight, randomize_weights(LcT()).stem[0].conv.weight
    )
    frozen_head = "model = dict(neck=dict(norm_cfg=dict(type='BN', requires_grad=False)))"
    assert all(
        each.requires_grad
        for each in build_inference_model(adapted(RETINANET, child=frozen_head)).parameters()
    )


def test_a_checkpoint_of_another_size_is_refused(adapted, weights):
    with pytest.raises(InputError, match='does not fit'):
        adapted(RESNET, 'lct_small', pretrained=weights)


def test_old_weights_go_other_imports_stay_and_each_change_is_listed(adapted):
    child = "load_from, resume = 'old.pth', True\ncustom_imports = dict(imports='json')"
    cfg = adapted(FCN, child=child)
    assert (cfg.load_from, cfg.resume, cfg.model.pretrained) == (None, False, None)
    assert cfg.custom_imports.imports == ['lct_mm', 'json']
    listed = {str(change).split(':')[0] for change in adapted.changes}
    assert listed >= {'load_from', 'resume', 'model.pretrained', 'custom_imports.imports'}


def test_the_learning_rate_suits_what_is_loaded(adapted, weights):
    def lr(source, **options):
        return adapted(source, **options).optim_wrapper.optimizer.lr

    assert (lr(FCN, pretrained=weights), lr(FCN)) == (5e-4, 2e-3)
    assert lr(RETINANET, pretrained=weights) == lr(RETINANET) == 2.36e-4  # its head has no norms
    assert lr('mmdet::detr/detr_r18_8xb2-500e_coco.py') == 1e-4  # its transformer's own


def test_the_schedules_floor_stays_below_the_new_rate(adapted, weights):
    cfg = adapted(FCN, pretrained=weights)
    assert (cfg.optim_wrapper.optimizer.lr, cfg.param_scheduler[0].eta_min) == (5e-4, 5e-6)
    kept, base = adapted(FCN, keep_optimizer=True), read_config(FCN)
    assert kept.optim_wrapper.optimizer == base.optim_wrapper.optimizer
    assert kept.param_scheduler[0].eta_min == base.param_scheduler[0].eta_min


def test_layer_decay_that_selects_by_class_name_is_dropped(adapted, weights):
    source = 'mmseg::convnext/convnext-tiny_upernet_8xb2-amp-160k_ade20k-512x512.py'
    cfg = adapted(source, pretrained=weights, keep_optimizer=True)
    assert cfg.custom_imports.imports == ['lct_mm', 'mmpretrain.models']
    del cfg.optim_wrapper['loss_scale']
    assert {rate for rate, _ in rates_and_decays(cfg).values()} == {1e-4}


def test_layer_decay_that_asks_the_backbone_is_kept_for_trained_weights(adapted, weights):
    child = (
        "optim_wrapper = dict(constructor='LearningRateDecayOptimWrapperConstructor', "
        'paramwise_cfg=dict(layer_decay_rate=0.5))'
    )
    for pretrained, distinct in ((weights, 12), (None, 1)):
        found = rates_and_decays(adapted(RESNET, child=child, pretrained=pretrained))
        assert len({rate for rate, _ in found.values()}) == distinct


def test_custom_keys_keep_their_effect_outside_and_have_no_accidents_inside(adapted, weights):
    keys = dict(conv=dict(lr_mult=10), backbone=dict(lr_mult=0.1), layer4=dict(lr_mult=5))
    child = f'optim_wrapper = dict(paramwise_cfg=dict(custom_keys={keys}))'
    for pretrained, lr, factor in ((None, 2e-3, 1), (weights, 5e-4, 0.1)):
        found = rates_and_decays(adapted(FCN, 'focus_lct_tiny', child, pretrained=pretrained))
        assert found['decode_head.conv_seg.weight'][0] == pytest.approx(10 * lr)
        assert found['backbone.stem.0.conv.weight'][0] == pytest.approx(lr * factor)
        assert found['backbone.stages.0.blocks.0.attn.grouping.focus_weight'][1] == 0


@pytest.mark.parametrize(
    ('source', 'reason'),
    [
        ('mmseg::unet/unet-s5-d16_fcn_4xb4-160k_cityscapes-512x1024.py', 'is the method'),
        ('mmseg::bisenetv1/bisenetv1_r18-d32_4xb4-160k_cityscapes-1024x1024.py', 'is the method'),
        ('mmseg::pidnet/pidnet-s_2xb6-120k_1024x1024-cityscapes.py', 'is the method'),
        ('mmseg::segmenter/segmenter_vit-t_mask_8xb1-160k_ade20k-512x512.py', 'plain ViT'),
        ('mmpretrain::deit/deit-tiny_4xb256_in1k.py', 'plain ViT'),
        ('mmpretrain::simclr/simclr_resnet50_16xb256-coslr-200e_in1k.py', 'self-supervised'),
        ('mmdet::glip/glip_atss_swin-t_a_fpn_dyhead_pretrain_obj365.py', 'vision-language'),
        ('mmdet::faster_rcnn/faster-rcnn_r50-caffe-c4_ms-1x_coco.py', 'last stage'),
        ('mmdet::ld/ld_r18-gflv1-r101_fpn_1x_coco.py', 'teacher'),
        ('mmdet::retinanet/none.py', 'no config file'),
    ],
)
def test_a_senseless_swap_is_refused_and_nothing_is_written(source, reason, cli, tmp_path):
    cli('adapt', source, '--backbone', 'lct_tiny', '-o', tmp_path / 'a.py').refused(reason)
    assert not list(tmp_path.iterdir())


def test_focus_swin_is_refused_a_smaller_stride(adapted):
    with pytest.raises(InputError, match='output stride 8'):
        adapted(FCN, 'focus_swin_tiny')


def test_a_model_that_does_not_run_is_not_written(adapted, tmp_path):
    with pytest.raises(InputError, match='does not run'):
        adapted(
            FCN, child='model = dict(auxiliary_head=dict(channels=6, norm_cfg=dict(type="LN")))'
        )
    assert not (tmp_path / 'new.py').exists()


def test_our_own_configs_swap_among_our_backbones(adapted):
    ours, theirs = (
        adapted('ssdlite_lct_tiny_coco', 'lct_base', from_scratch=False),
        read_config('ssdlite_lct_base_coco'),
    )
    theirs.model.backbone.init_cfg.checkpoint = 'lct_base'
    assert ours.model.backbone == theirs.model.backbone
    assert ours.model.bbox_head.in_channels == (96, 144, 192, 240, 288, 288)
    assert ours.optim_wrapper == theirs.optim_wrapper


def test_the_file_is_short_moves_with_its_base_and_replaces_nothing(cli, tmp_path, monkeypatch):
    (folder := tmp_path / "it's é").mkdir()
    (folder / 'mine.py').write_text(f'_base_ = {RESNET!r}\nmodel = dict(head=dict(num_classes=7))')
    monkeypatch.chdir(folder)
    command = functools.partial(cli, 'adapt', 'mine.py', '--backbone', 'lct_small', '-o')
    assert 'model.head.in_channels: 512 → 192' in command('sub/new.py').ok().out
    assert len((folder / 'sub/new.py').read_text().splitlines()) < 30
    command('sub/new.py').refused('exists', '--overwrite')
    command('mine.py', '--overwrite').refused('is an input')
    monkeypatch.chdir('/')
    moved = folder.rename(tmp_path / 'moved')
    assert Config.fromfile(moved / 'sub/new.py').model.head.num_classes == 7


def test_training_with_backbone_equals_adapting_first(project_of, cli, tmp_path):
    project = project_of('cls')
    out = project.train('--backbone', 'focus_lct_tiny', options=['train_cfg.max_epochs=1']).ok().out
    assert "type='FocusLcT'" in out
    cli('test', project.work).ok()
    adapt_config(project.config, 'focus_lct_tiny', project.root / 'new.py')
    for config in (project.work / 'my.py', project.root / 'new.py'):
        cli('test', config, project.work / 'epoch_1.pth', *project.flags()).ok()


def test_the_librarys_own_train_script_runs_the_file(project_of, tmp_path):
    project = project_of('cls')
    dataset = dict(type='CustomDataset', data_root=str(project.data / 'train'), _delete_=True)
    project.config.write_text(
        f'_base_ = {RESNET!r}\nmodel = dict(head=dict(num_classes=3, topk=1))\n'
        f'train_dataloader = dict(batch_size=6, num_workers=1, dataset=dict({dataset}, '
        'pipeline=_base_.train_pipeline))\ntrain_cfg = dict(max_epochs=1)\n'
        'val_cfg = val_dataloader = val_evaluator = None'
    )
    adapt_config(project.config, 'lct_tiny', project.root / 'new.py')
    import mmpretrain

    script = Path(mmpretrain.__file__).parent / '.mim/tools/train.py'
    command = [sys.executable, script, project.root / 'new.py', '--work-dir', project.work]
    done = subprocess.run(command, capture_output=True, text=True, cwd=os.sep)
    assert (project.work / 'epoch_1.pth').is_file(), done.stderr


def test_adapting_leaves_the_callers_random_numbers_alone(adapted):
    init_default_scope('mmpretrain')
    before = torch.get_rng_state()
    cfg = adapted(RESNET)
    assert torch.equal(torch.get_rng_state(), before)
    assert isinstance(MODELS.build(cfg.model).backbone, lct_mm.LcT)


def test_mmcvs_compiled_sync_bn_becomes_pytorchs(adapted):
    child = "model = dict(neck=dict(norm_cfg=dict(type='MMSyncBN', stats_mode='N')))"
    assert adapted(RETINANET, child=child).model.neck.norm_cfg == dict(type='SyncBN')
