"""`train --unlabelled`, with a small teacher of random weights."""

import shutil
import sys

import numpy as np
import pytest
import torch
from helpers import MICRO_CONFIGS, write_timm_folder
from PIL import Image

import lct_mm
from lct_mm.apis.train import configure_run
from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.configuration.options import TrainOptions
from lct_mm.datasets.synthetic.layouts import write_class_folders
from lct_mm.engine.launch import training_runner
from lct_mm.teaching.hook import FeatureLossHook

pytest.importorskip('timm')

LABELLED, UNLABELLED = 12, 18
SEEDED = ['randomness.seed=0', 'default_hooks.checkpoint.interval=1']


@pytest.fixture(scope='module')
def teacher(tmp_path_factory):
    torch.manual_seed(0)
    return write_timm_folder(tmp_path_factory.mktemp('teacher') / 'vit', 'test_vit')


@pytest.fixture
def project(project_of):
    return project_of('cls')


@pytest.fixture
def photos(project):
    """Generated images that the project's dataset does not hold."""
    write_class_folders(project.root / 'more', train=LABELLED + 5 + UNLABELLED + 6, val=3)
    known = {path.read_bytes() for path in project.data.rglob('*.*')}
    others = sorted((project.root / 'more/train').rglob('*.*'))
    others = [path for path in others if path.read_bytes() not in known]
    (folder := project.root / 'photos').mkdir()
    for number, path in enumerate(others[:UNLABELLED]):
        path.rename(folder / f'{number}{path.suffix}')
    return folder


@pytest.fixture
def flags(photos, teacher):
    return ['--unlabelled', photos, '--teacher', teacher]


def training_samples(config, photos, teacher, work_dir, **options):
    options = TrainOptions(unlabelled=[str(photos)], teacher=str(teacher), **options)
    runner = training_runner(configure_run(config, options, work_dir)[0], None)
    dataset = runner.train_dataloader.dataset
    return [dataset.get_data_info(index) for index in range(len(dataset))]


def test_the_run_is_an_ordinary_one_that_needs_no_teacher(cli, project, photos, teacher):
    own_teacher = shutil.copytree(teacher, project.root / 'teacher')
    out = project.train('--unlabelled', photos, '--teacher', own_teacher).ok().out
    assert 'The teacher scores' in out
    assert f'{LABELLED + UNLABELLED} images' in out
    assert 'loss_features' in out

    shutil.rmtree(own_teacher)
    shutil.rmtree(photos)
    image = next(project.data.rglob('*.*'))
    cli('test', project.work).ok()
    project.test(project.last).ok()  # under the config that knows nothing of the teacher
    assert lct_mm.load(project.last)(image).scores.sum() == pytest.approx(1)
    assert lct_mm.export(project.work, project.root / 'model.onnx')


def test_a_resumed_run_keeps_its_photos_and_its_adapter(cli, project, flags):
    project.train(*flags, '--epochs', 1, options=SEEDED).ok()
    first = read_checkpoint(project.work / 'epoch_1.pth')['teaching']
    out = cli('train', project.work, '--resume', '--epochs', 2).ok().out
    assert f'{LABELLED + UNLABELLED} images' in out
    second = read_checkpoint(project.last)['teaching']
    assert second['optimizer']['state'][0]['step'] == 2 * first['optimizer']['state'][0]['step']


def test_the_feature_loss_trains_the_backbone_towards_the_teacher(project, photos, teacher):
    options = TrainOptions(
        unlabelled=[str(photos)], teacher=str(teacher), data_root=project.data, precision='fp32'
    )
    runner = training_runner(configure_run(project.config, options, project.work)[0], None)
    dataset, model = runner.train_dataloader.dataset, runner.model.train()
    FeatureLossHook().before_train(runner)
    batch = runner.train_dataloader.collate_fn([dataset[index] for index in range(16)])
    batch = model.data_preprocessor(batch, True)
    optimizer, losses = torch.optim.Adam(model.backbone.parameters(), 1e-3), []
    for _ in range(30):
        optimizer.zero_grad()
        losses.append(model(**batch, mode='loss')['loss_features'])
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.7 * losses[0]
    assert all(weight.grad is not None for weight in model.backbone.parameters())


def test_labelled_images_keep_their_labels_and_photos_get_probabilities(project, photos, teacher):
    samples = training_samples(
        project.config, photos, teacher, project.work, data_root=project.data
    )
    classes = sorted(path.name for path in (project.data / 'train').iterdir())
    assert len(samples) == LABELLED + UNLABELLED
    unlabelled = [sample for sample in samples if sample['img_path'].startswith(str(photos))]
    assert len(unlabelled) > UNLABELLED / 2
    for sample in samples:
        assert sample['gt_score'].sum() == pytest.approx(1)
        if sample['img_path'].startswith(str(project.data)):
            assert sample['gt_score'][classes.index(sample['img_path'].split('/')[-2])] == 1


@pytest.mark.parametrize('written_by_new', [False, True])
def test_no_held_out_image_is_trained_on_in_any_copy(
    cli, project, photos, teacher, written_by_new, monkeypatch
):
    monkeypatch.setattr(
        'lct_mm.teaching.dataset.resemble_labelled', lambda photos, _: torch.ones(len(photos)) > 0
    )
    (test_folder := project.data / 'test' / next((project.data / 'val').iterdir()).name).mkdir(
        parents=True
    )
    test_image = shutil.move(next(photos.iterdir()), test_folder)
    clean = set(map(str, photos.iterdir()))
    val_images = sorted((project.data / 'val').rglob('*.*'))
    shutil.copy(val_images[0], photos / f'same{val_images[0].suffix}')
    for name, image in dict(val=val_images[1], test=test_image).items():
        with Image.open(image) as original:
            original.save(photos / f'{name}_again.jpg', quality=95)
    config, options = project.config, dict(data_root=project.data)
    if written_by_new:
        config, options = project.root / 'new.py', {}
        cli('new', project.config, '--data', project.data, '-o', config).ok()

    samples = training_samples(config, photos, teacher, project.work, **options)
    training = set(map(str, (project.data / 'train').rglob('*.*')))
    assert {sample['img_path'] for sample in samples} == training | clean


def test_unrelated_and_unreadable_photos_give_their_places_to_labelled_images(project, hub):
    (folder := project.root / 'unrelated').mkdir()
    for number in range(6):
        stripes = np.indices((64, 64))[0] // (number + 2) % 2 * 255
        Image.fromarray(stripes.astype(np.uint8)).save(folder / f'{number}.png')
    (folder / 'broken.jpg').write_bytes(b'not a picture')
    out = project.train('--unlabelled', folder, '--epochs', 1).ok().out
    assert 'broken.jpg is empty, truncated or not an image' in out
    assert '6 unlabelled photos resemble no labelled image' in out
    assert f'{LABELLED} labelled and 0 unlabelled' in out
    assert f'{LABELLED + 7} images' in out


@pytest.mark.parametrize(
    ('length', 'given', 'expected'),
    [
        ('max_epochs=100', {}, dict(max_epochs=40)),  # as many steps as before
        ('max_epochs=30', {}, dict(max_epochs=20)),
        ('max_epochs=5', {}, dict(max_epochs=5)),
        ('max_epochs=100', dict(epochs=70), dict(max_epochs=70)),
        ('max_epochs=9', dict(cfg_options={'train_cfg.max_epochs': 70}), dict(max_epochs=70)),
        ('_delete_=True, by_epoch=False, max_iters=300', {}, dict(max_iters=300)),
    ],
)
def test_the_default_length(project, photos, length, given, expected):
    project.config.write_text(MICRO_CONFIGS['cls'].replace('max_epochs=2', length))
    options = TrainOptions(unlabelled=[str(photos)], data_root=project.data, **given)
    cfg, _ = configure_run(project.config, options, project.work)
    assert {key: cfg.train_cfg[key] for key in expected} == expected


def test_another_backbone_learns_from_python(project, photos, teacher):
    result = lct_mm.train(
        project.config,
        work_dir=project.work,
        data_root=project.data,
        backbone='timm:test_resnet',
        from_scratch=True,
        unlabelled=photos,
        teacher=teacher,
        epochs=1,
    )
    assert 'teaching' in read_checkpoint(result.last_checkpoint)


def test_bad_input_is_refused_before_training(project, project_of, flags, photos, monkeypatch):
    (empty := project.root / 'empty').mkdir()
    project.train('--unlabelled', empty).refused('holds no images')
    project.train('--unlabelled', 'nowhere').refused('There is no folder')
    project.train(*flags[2:]).refused('--teacher belongs to --unlabelled')
    project.train(*flags[:2], '--teacher', 'no_such_net').refused('neither a folder nor')
    project.train(*flags, options=['model.head.loss.use_sigmoid=True']).refused('needs a head')
    project_of('det').train(*flags).refused('not for detection')

    monkeypatch.setattr('huggingface_hub.constants.HF_HUB_OFFLINE', True)
    monkeypatch.setattr('huggingface_hub.constants.HF_HUB_CACHE', str(empty))
    project.train(*flags[:2]).refused('cannot be loaded', 'network')
    monkeypatch.setitem(sys.modules, 'timm', None)
    project.train(*flags).refused('lct_mm[pretrain]')
    assert not list(project.work.glob('*.pth'))
