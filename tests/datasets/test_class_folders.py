import shutil

import numpy as np
import pytest
from PIL import Image

from lct_mm import InputError
from lct_mm.datasets import LcTClassFolders
from lct_mm.datasets.image_reader import ImageReader


def samples(dataset):
    infos = map(dataset.get_data_info, range(len(dataset)))
    return [(info['img_path'], info['gt_label']) for info in infos]


def test_files_as_people_keep_them(tmp_path):
    red = Image.new('RGB', (9, 7), (200, 10, 10))
    (folder := tmp_path / 'train/crème brûlée/more').mkdir(parents=True)
    (hidden := tmp_path / 'train/.ipynb_checkpoints').mkdir()
    red.convert('CMYK').save(folder / 'a b.JPG', quality=95)
    red.save(folder / 'really_a_png.JPEG', 'PNG')
    red.convert('L').save(folder / 'z grey.jpeg')
    red.save(hidden / 'copy.jpg')
    for stray in (folder / 'Thumbs.db', folder / '._a b.JPG', tmp_path / 'train/labels.txt'):
        stray.write_text('stray')
    dataset = LcTClassFolders(str(tmp_path), 'train')
    assert dataset.metainfo['classes'] == ('crème brûlée',)
    colours = [ImageReader().read(path)[3, 4] for path, _ in samples(dataset)]
    assert np.allclose(colours, [(10, 10, 200), (10, 10, 200), (67, 67, 67)], atol=3)


def test_a_class_missing_from_the_validation_split_shifts_no_label(project_of):
    root = project_of('cls').data
    before = samples(LcTClassFolders(str(root), 'val'))
    shutil.rmtree(root / 'val/circle')
    after = samples(LcTClassFolders(str(root), 'val'))
    assert after
    assert after == [sample for sample in before if sample[1] > 0]


def test_imagenets_folders_get_their_names(tmp_path):
    for name in ['n01440764', 'n15075141', *(f'n0200{i:04}' for i in range(998))]:
        (tmp_path / 'train' / name).mkdir(parents=True)
    (tmp_path / 'train/n01440764/a.JPEG').touch()
    assert LcTClassFolders(str(tmp_path), 'train').metainfo['classes'][0].startswith('tench')


def test_names_in_another_order_are_refused(project_of):
    with pytest.raises(InputError, match='sorted order'):
        classes = ('square', 'circle', 'triangle')
        LcTClassFolders(str(project_of('cls').data), 'train', metainfo=dict(classes=classes))


def test_faulty_folders(project_of):
    project = project_of('cls')
    project.train(options=['model.head.num_classes=1000']).refused('model.head.num_classes=3')
    (project.data / 'val/circle').rename(project.data / 'val/Circle')
    project.train().refused('lacks: Circle')
    for folder in (project.data / 'val').iterdir():
        shutil.rmtree(folder)
    project.train().refused('no class folders')
    shutil.rmtree(project.data)
    project.train().refused('--data-root')


def test_top_5_is_left_out_below_five_classes(project_of):
    options = ['train_cfg.max_epochs=1', 'val_evaluator.topk=(1,5)']
    assert 'top5' not in project_of('cls').train(options=options).ok().out
