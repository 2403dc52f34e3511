"""Which runs start from ImageNet weights unasked."""

import pytest
from mmengine import Config
from mmengine.optim import build_optim_wrapper

from lct_mm import InputError
from lct_mm.adapt.backbone.swap import swap_backbone
from lct_mm.apis.train import configure_run
from lct_mm.bench.compare.planning import plan_runs
from lct_mm.configuration.building import build_inference_model
from lct_mm.configuration.options import TrainOptions
from lct_mm.configuration.pretrained import previous_stage_checkpoint, starting_weights
from lct_mm.configuration.reading import read_config
from lct_mm.configuration.shipped import shipped_configs
from lct_mm.datasets.synthetic.layouts import write_class_folders, write_coco

RETINANET = 'mmdet::retinanet/retinanet_r18_fpn_1x_coco.py'


def child(folder, base, text):
    (path := folder / 'child.py').write_text(
        f"_base_ = __import__('lct_mm').config({base!r})\n{text}"
    )
    return read_config(path)


@pytest.mark.parametrize(
    'name', [n for n, p in shipped_configs().items() if p.parent.name == 'configs']
)
def test_the_papers_configs(name):
    *_, model, size, data = name.split('_')
    expected = dict(coco=f'{model}_{size}', vocaug=name.replace('vocaug', 'coco'), imagenet=None)
    assert starting_weights(read_config(name)) == expected[data]


def test_a_users_child_gets_the_weights_that_fit_and_keeps_its_stage(tmp_path):
    base = 'deeplabv3_lct_tiny_coco'
    cfg = child(tmp_path, base, "model = dict(backbone=dict(arch='small'))")
    assert starting_weights(cfg) == 'lct_small'
    with pytest.raises(InputError, match='starts from earlier_stage'):
        previous_stage_checkpoint(child(tmp_path, base, "starts_from = 'earlier_stage'"))


def test_a_child_that_no_weights_fit_trains_from_scratch_and_says_so(finished):
    assert 'No pretrained weights fit this backbone' in finished('seg')[1].out


def test_a_swapped_backbone_has_them_unless_from_scratch():
    def run(**flags):
        return configure_run(RETINANET, TrainOptions(backbone='focus_lct_tiny', **flags))[0]

    usual, scratch = run(), run(from_scratch=True)
    assert (starting_weights(usual), starting_weights(scratch)) == ('lct_tiny', None)
    with pytest.raises(InputError, match='contradict'):
        swap_backbone(RETINANET, 'lct_tiny', 'lct_tiny', from_scratch=True)


@pytest.mark.parametrize(
    ('base', 'write', 'weights'),
    [
        ('lct_tiny_imagenet', write_class_folders, 'lct_tiny'),
        ('ssdlite_lct_tiny_coco', write_coco, 'ssdlite_lct_tiny'),
    ],
)
def test_new_has_them_unless_from_scratch(base, write, weights, cli, tmp_path):
    write(tmp_path / 'data', train=12, val=3)

    def new(name, *flags):
        cli('new', base, '--data', tmp_path / 'data', '-o', tmp_path / name, *flags).ok()
        return Config.fromfile(tmp_path / name)

    usual, scratch = new('usual.py'), new('scratch.py', '--from-scratch')
    assert (starting_weights(usual), starting_weights(scratch)) == (weights, None)
    assert usual.optim_wrapper.optimizer.lr < scratch.optim_wrapper.optimizer.lr
    swapped = swap_backbone(usual, 'lct_small').cfg
    assert swapped.optim_wrapper.optimizer.lr == pytest.approx(
        usual.optim_wrapper.optimizer.lr, 0.05
    )


def test_new_heads_learn_at_the_rate_for_scratch_whatever_the_backbone_starts_from(cli, tmp_path):
    write_coco(tmp_path / 'data', train=12, val=3)
    cli('new', 'ssdlite_lct_tiny_coco', '--data', tmp_path / 'data', '-o', tmp_path / 'a.py').ok()

    def rates(cfg):
        model = build_inference_model(cfg)
        groups = build_optim_wrapper(model, cfg.optim_wrapper).optimizer.param_groups
        lr = {id(weight): group['lr'] for group in groups for weight in group['params']}
        parts = model.backbone, model.neck, model.bbox_head
        learning = ([each for each in part.parameters() if each.requires_grad] for part in parts)
        return [{round(lr[id(each)], 6) for each in weights} for weights in learning]

    usual = read_config(tmp_path / 'a.py')
    scratch = swap_backbone(usual, 'lct_small', from_scratch=True).cfg
    assert rates(usual) == rates(swap_backbone(scratch, 'lct_tiny').cfg) == [{5e-4}, {2e-3}, {2e-3}]
    assert rates(scratch) == [{2e-3}] * 3


def test_compare_has_them_only_when_asked(tmp_path, hub):
    write_coco(tmp_path / 'data', train=2, val=2)

    def starts(backbones, pretrained):
        options = TrainOptions(data_root=tmp_path / 'data')
        runs = plan_runs(['ssdlite_lct_tiny_coco'], backbones, [0], tmp_path, options, pretrained)
        return [starting_weights(run.cfg) for run in runs]

    pair = ['lct_small', 'mobilenet_v2']
    assert starts([], False) + starts(pair, False) == [None] * 3
    assert starts([], True) + starts(pair, True) == ['lct_tiny', *pair]
    with pytest.raises(InputError, match='no public weights for mobilevit_xs'):
        starts(['mobilevit_xs'], True)


@pytest.mark.parametrize(
    'name', ['ssdlite_lct_tiny_shapes', 'deeplabv3_lct_tiny_shapes_coco', 'ssdlite_lct_tiny_bccd']
)
def test_the_demo_and_examples_train_from_scratch(name):
    assert starting_weights(read_config(name)) is None


def test_new_freezes_only_trained_stages_and_keeps_a_users_settings(cli, tmp_path):
    write_coco(tmp_path / 'data', train=12, val=3)
    base = child(
        tmp_path, 'ssdlite_lct_tiny_coco', 'model = dict(backbone=dict(drop_path_rate=0.2))'
    )

    def new(name, *flags):
        cli('new', base.filename, '--data', tmp_path / 'data', '-o', tmp_path / name, *flags).ok()
        return read_config(tmp_path / name).model

    usual, scratch = new('usual.py'), new('scratch.py', '--from-scratch')
    assert (usual.backbone.frozen_stages, usual.backbone.drop_path_rate) == (1, 0.2)
    assert usual.bbox_head.init_cfg == dict(type='LcTSSDInit')
    for side, largest in ((None, 320), (128, 320), (320, 320), (480, 480)):
        cfg = configure_run(tmp_path / 'usual.py', TrainOptions(image_size=side))[0]
        assert cfg.model.bbox_head.anchor_generator.max_sizes[-1] == largest
    assert scratch.backbone.get('frozen_stages', -1) == -1
    for flags in (dict(from_scratch=True), dict(backbone='mobilevit_xs')):
        cfg = configure_run(tmp_path / 'usual.py', TrainOptions(**flags))[0]
        assert all(each.requires_grad for each in build_inference_model(cfg).parameters())


def test_new_starts_from_the_shipped_detector_only_where_it_fits_and_is_fair(cli, tmp_path):
    write_coco(tmp_path / 'data', train=12, val=3)
    mine = tmp_path / 'mine.py'

    def start(base, *flags):
        cli('new', base, '--data', tmp_path / 'data', '-o', mine, '--overwrite', *flags).ok()
        return starting_weights(read_config(mine))

    narrower = 'model = dict(bbox_head=dict(anchor_generator=dict(ratios=[[2]] * 6)))'
    assert start(child(tmp_path, 'ssdlite_lct_tiny_coco', narrower).filename) == 'lct_tiny'
    assert start('ssdlite_lct_small_coco') == 'lct_small'
    assert start('ssdlite_lct_tiny_coco', '--pretrained', 'lct_tiny') == 'lct_tiny'
    assert start('ssdlite_focus_lct_tiny_coco') == 'ssdlite_lct_tiny'

    for backbones in ([], ['lct_tiny']):
        for pretrained, expected in ((False, None), (True, 'lct_tiny')):
            (run,) = plan_runs([mine], backbones, [0], tmp_path / 'c', TrainOptions(), pretrained)
            assert starting_weights(run.cfg) == expected

    flags = ('--epochs', 1, '--image-size', 96, '--work-dir', tmp_path / 'work')
    out = cli('train', mine, *flags).ok().out
    assert 'from ssdlite_lct_tiny; neck: loaded; bbox_head: 84 of 96 tensors loaded' in out
