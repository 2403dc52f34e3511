from pathlib import Path

import pytest

from lct_mm import InputError
from lct_mm.common.config_tree import walk
from lct_mm.configuration.overrides import load_config
from lct_mm.configuration.saved import save_config

BASE = "_base_ = __import__('lct_mm').config('ssdlite_lct_tiny_coco')\n"


def child(folder, text):
    (path := folder / 'my.py').write_text(text)
    return path


@pytest.mark.parametrize(
    'text',
    [
        BASE,
        BASE + "data_root = 'elsewhere/'",
        BASE
        + "train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(data_root='x'))",
        "_base_ = 'mmdet::ssd/ssd300_coco.py'",  # whose dataset is wrapped
    ],
)
def test_data_root_reaches_every_loader_and_evaluator(tmp_path, text):
    cfg = load_config(child(tmp_path, text), data_root='/new place')
    loaders = [cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader]
    assert [node.data_root for node in walk(loaders) if 'data_root' in node] == ['/new place'] * 3
    for evaluator in (cfg.val_evaluator, cfg.test_evaluator):
        assert Path(evaluator.ann_file) == Path('/new place/annotations/instances_val2017.json')


@pytest.mark.parametrize(
    ('key', 'value', 'remedy'),
    [('data_root', 'mine/', '--data-root'), ('max_epochs', 5, 'train_cfg.max_epochs')],
)
def test_a_top_level_variable_that_changes_nothing_is_refused(tmp_path, key, value, remedy):
    with pytest.raises(InputError, match=remedy):
        load_config(child(tmp_path, f'{BASE}{key} = {value!r}'))
    with pytest.raises(InputError, match=remedy):
        load_config('ssdlite_lct_tiny_coco', {key: value})


def test_variables_that_are_put_to_use_are_welcome(tmp_path):
    text = (
        "max_epochs, data_root = 5, 'mine/'\ntrain_cfg = dict(max_epochs=max_epochs)\n"
        'train_dataloader = dict(dataset=dict(data_root=data_root))'
    )
    cfg = load_config(child(tmp_path, BASE + text), {'train_cfg.max_epochs': 2})
    assert (cfg.train_cfg.max_epochs, cfg.work_dir) == (2, str(Path('work_dirs/my')))


@pytest.mark.parametrize(
    ('text', 'message'),
    [('model = dict(', 'cannot be read'), ('x = 1', 'no model'), ("_base_ = 'gone.py'", 'gone.py')],
)
def test_a_faulty_file(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_config(child(tmp_path, text))


@pytest.mark.parametrize(
    'text',
    [
        BASE + "data = dict(samples_per_gpu=2)\nrunner = dict(type='EpochBasedRunner')",
        BASE + 'total_epochs = 3',
        "model = dict(type='RetinaNet')\nlr_config = dict(policy='step')",
    ],
)
def test_keys_of_2_x_are_named(tmp_path, text, cli):
    path = child(tmp_path, text)
    cli('train', path).refused('2.x')
    cli('adapt', path, '--backbone', 'lct_tiny', '-o', tmp_path / 'new.py').refused('2.x')


def test_a_variable_in_use_may_have_such_a_name(tmp_path):
    text = "data = dict(data_root='mine')\ntrain_dataloader = dict(dataset=data)"
    assert load_config(child(tmp_path, BASE + text)).train_dataloader.dataset.data_root == 'mine'


@pytest.mark.parametrize(
    ('text', 'library'),
    [
        ("default_scope = 'mmpose'\nmodel = dict(type='TopdownPoseEstimator')", 'mmpose'),
        ("_base_ = 'mmyolo::yolov5/yolov5_s-v61_syncbn_8xb16-300e_coco.py'", 'mmyolo'),
        (BASE + "custom_imports = dict(imports=['mmrotate.models'])", 'mmrotate'),
    ],
)
def test_another_librarys_config_is_named(tmp_path, text, library, cli):
    cli('train', child(tmp_path, text)).refused(f'a config for {library}')


@pytest.mark.parametrize(
    'name',
    [
        *(
            'lct_tiny_imagenet',
            'ssdlite_lct_tiny_coco',
            'mmpretrain::resnet/resnet18_8xb32_in1k.py',
        ),
        'mmseg::fcn/fcn_r50-d8_4xb2-40k_cityscapes-512x1024.py',
    ],
)
def test_a_missing_data_folder_is_named(name, cli, tmp_path):
    gone = tmp_path / 'gone'
    flags = ('--data-root', gone, '--work-dir', tmp_path / 'work')
    cli('train', name, *flags).refused(f'no dataset folder {gone}', '--data-root')


def test_leftovers_in_a_librarys_own_config_are_not_the_users(tmp_path):
    stock = 'mmseg::mobilenet_v3/mobilenet-v3-d8_lraspp_4xb4-320k_cityscapes-512x1024.py'
    save_config(load_config(child(tmp_path, f'_base_ = {stock!r}')), tmp_path / 'run', 'on a CPU')
    assert load_config(tmp_path / 'run/my.py').runner.max_iters == 320_000
    with pytest.raises(InputError, match='runner'):
        load_config(child(tmp_path, f'_base_ = {stock!r}\nrunner = dict(max_iters=5)'))
