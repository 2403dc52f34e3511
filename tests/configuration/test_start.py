"""The learning rate follows the starting weights and the real batch, unless the user has set it."""

import pytest
from mmengine.optim import build_optim_wrapper

from lct_mm import InputError
from lct_mm.adapt.backbone.swap import adapt_config, swap_backbone
from lct_mm.apis.new import new_config
from lct_mm.apis.train import configure_run
from lct_mm.bench.compare.planning import plan_runs
from lct_mm.configuration.building import build_inference_model
from lct_mm.configuration.image_size import input_side
from lct_mm.configuration.options import TrainOptions
from lct_mm.configuration.reading import read_config
from lct_mm.configuration.start import recommended_rate
from lct_mm.datasets.synthetic.layouts import write_coco

RTMDET = 'mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py'
YOLOX = 'mmdet::yolox/yolox_tiny_8xb8-300e_coco.py'
FINE_TUNING, FROM_SCRATCH = (5e-4, 4), (2e-3, 1)


@pytest.fixture(scope='module')
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp('start')
    write_coco(folder / 'data', train=12, val=3)
    new_config('ssdlite_lct_tiny_coco', folder / 'data', folder / 'trained.py')
    new_config('ssdlite_lct_tiny_coco', folder / 'data', folder / 'scratch.py', from_scratch=True)
    return folder


def rates(cfg):
    """Return the backbone's learning rate, and the head's multiple of it."""
    rules = cfg.optim_wrapper.get('paramwise_cfg', {}).get('custom_keys', {})
    return cfg.optim_wrapper.optimizer.lr, rules.get('bbox_head', {}).get('lr_mult', 1)


def run(config, launcher='none', **flags):
    return configure_run(config, TrainOptions(**flags), launcher=launcher)[0]


def test_train_and_compare_give_the_rate_that_new_would(folder):
    trained, scratch = folder / 'trained.py', folder / 'scratch.py'
    for config in (trained, scratch):
        assert rates(run(config, pretrained='lct_tiny')) == FINE_TUNING
        assert rates(run(config, from_scratch=True)) == FROM_SCRATCH
        for pretrained, expected in ((True, FINE_TUNING), (False, FROM_SCRATCH)):
            runs = plan_runs([config], ['lct_small'], [0], folder / 'c', TrainOptions(), pretrained)
            assert rates(runs[0].cfg) == expected
    assert (rates(run(trained)), rates(run(scratch))) == (FINE_TUNING, FROM_SCRATCH)


def test_the_papers_rate_stays_until_its_weights_go():
    assert rates(run('ssdlite_lct_tiny_coco', pretrained='lct_tiny')) == (2e-4, 1)
    assert rates(run('ssdlite_lct_tiny_coco', from_scratch=True)) == (4e-3, 1)


def test_a_rate_that_the_user_gives_stands(folder):
    scratch, edited, child = (folder / name for name in ('scratch.py', 'edited.py', 'child.py'))
    edited.write_text(scratch.read_text().replace('lr=0.002', 'lr=0.0013'))
    child.write_text("_base_ = 'scratch.py'\noptim_wrapper = dict(optimizer=dict(lr=0.002))")
    option = {'optim_wrapper.optimizer.lr': 0.002}
    assert rates(run(edited, pretrained='lct_tiny')) == (0.0013, 1)
    assert rates(run(child, pretrained='lct_tiny')) == (0.002, 1)
    assert rates(run(scratch, pretrained='lct_tiny', lr=0.002)) == (0.002, 1)
    assert rates(run(scratch, pretrained='lct_tiny', batch_size=2, cfg_options=option)) == (
        0.002,
        1,
    )
    assert rates(swap_backbone(edited, 'lct_small').cfg) == (0.0013, 1)
    new_config(edited, folder / 'data', folder / 'again.py')
    assert rates(read_config(folder / 'again.py')) == (0.0013, 1)


def test_other_given_values_stand_too(folder):
    options = {'train_cfg.val_interval': 15, 'default_hooks.checkpoint': dict(interval=7)}
    cfg = run(folder / 'trained.py', epochs=15, cfg_options=options)
    assert (cfg.train_cfg.max_epochs, cfg.train_cfg.val_interval) == (15, 15)
    assert cfg.default_hooks.checkpoint.interval == 7


def test_rtmdet_trains_at_three_times_the_rate_up_to_its_published_one():
    cfg = swap_backbone(RTMDET, 'lct_tiny').cfg
    assert rates(cfg) == (1e-3, 4)
    assert recommended_rate(cfg, 2, trained=True)[:2] == (7.5e-4, 4)


def test_an_adapted_rate_is_for_the_batch_that_really_trains(folder, monkeypatch):
    # YOLOX's own base_batch_size is right, so the adapted config only inherits it.
    adapt_config(YOLOX, 'lct_tiny', config := folder / 'adapted.py')
    cfg = read_config(config)
    assert (cfg.auto_scale_lr.base_batch_size, rates(cfg)) == (64, (1e-3, 4))
    small = {'train_dataloader.batch_size': 2}
    monkeypatch.setenv('SLURM_NTASKS', '4')
    assert rates(run(config, cfg_options=small)) == (2.5e-4, 4)
    assert rates(run(config, 'slurm', cfg_options=small)) == FINE_TUNING
    assert rates(run(config, batch_size=8)) == FINE_TUNING


def test_an_allocation_of_several_tasks_changes_no_single_process(monkeypatch):
    alone = run('deeplabv3_lct_tiny_vocaug', batch_size=4)
    monkeypatch.setenv('SLURM_NTASKS', '8')
    assert run('deeplabv3_lct_tiny_vocaug', batch_size=4).to_dict() == alone.to_dict()
    assert run('deeplabv3_lct_tiny_vocaug', 'slurm', batch_size=4).train_cfg.max_iters == 20_000


def test_a_heads_norms_and_biases_stay_undecayed_at_its_own_rate(folder):
    cfg = read_config(folder / 'trained.py')
    model = build_inference_model(cfg)
    groups = build_optim_wrapper(model, cfg.optim_wrapper).optimizer.param_groups
    head = set(map(id, model.bbox_head.parameters()))
    found = {
        (group['params'][0].dim(), group['lr'], group['weight_decay'])
        for group in groups
        if id(group['params'][0]) in head
    }
    assert found == {(1, 2e-3, 0), (4, 2e-3, 0.03)}


def test_new_keeps_class_weights_or_says_that_it_does_not(folder):
    write_coco(data := folder / 'polygons', train=6, val=3)
    for count in (4, 3):
        (base := folder / f'weights_{count}.py').write_text(
            "_base_ = __import__('lct_mm').config('deeplabv3_lct_tiny_vocaug')\n"
            f'loss = dict(class_weight={[0.5, 2.0, 3.0, 4.0][:count]})\n'
            f'head = dict(num_classes={count}, loss_decode=loss)\n'
            'model = dict(decode_head=head, auxiliary_head=head)'
        )
        summary = new_config(base, data, out := folder / f'weighted_{count}.py')
        kept = read_config(out).model.decode_head.loss_decode.class_weight
        assert kept == ([0.5, 2.0, 3.0, 4.0] if count == 4 else None)
        assert ('class_weight is dropped' in summary) == (count == 3)


def test_a_detector_is_tested_at_the_stated_size(folder):
    summary = new_config(YOLOX, folder / 'data', out := folder / 'yolox.py')
    assert f'on images of {input_side(read_config(out).test_dataloader)} pixels' in summary
    assert input_side(run(YOLOX, image_size=288).test_dataloader) == 288


def test_a_size_that_leaves_fewer_tokens_than_queries_is_refused():
    with pytest.raises(InputError, match='at least 480'):
        run('mmdet::dino/dino-4scale_r50_8xb2-12e_coco.py', image_size=128)
