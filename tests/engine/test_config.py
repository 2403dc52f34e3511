from pathlib import Path

import pytest

from lct_mm import InputError
from lct_mm.engine.config import load_config, walk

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
