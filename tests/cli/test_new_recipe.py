"""What the recipe of `new` does to an image never changes what its label says."""

import numpy as np
import pytest
import torch
from data_helpers import picture, write
from helpers import snapshot
from mmengine import Config
from mmengine.registry import DATASETS, MODELS, init_default_scope
from PIL import Image

import lct_mm
from lct_mm.engine.acceleration import use_batched_ssd_loss

RED, BLUE = (200, 0, 0), (0, 0, 200)


def save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def inputs(config, split, repeats=1):
    """The images as the model gets them, in RGB."""
    cfg = Config.fromfile(config)
    init_default_scope(cfg.default_scope)
    dataset = DATASETS.build(cfg[f'{split}_dataloader'].dataset)
    np.random.seed(0)
    samples = (dataset[at] for _ in range(repeats) for at in range(len(dataset)))
    return [sample['inputs'].flip(0).permute(1, 2, 0).numpy() for sample in samples]


@pytest.fixture
def new(project_of, cli, tmp_path):
    """Runs `new` on tmp_path/data, and writes tmp_path/new.py."""

    def run(task, *flags, extra=''):
        project = project_of(task, str(len(list(tmp_path.iterdir()))))
        project.extend_config(extra)
        output = ('-o', tmp_path / 'new.py', '--overwrite')
        return cli('new', project.config, '--data', tmp_path / 'data', *output, *flags)

    return run


@pytest.mark.parametrize('task', ['cls', 'det', 'voc'])
def test_sides_and_colours_stay_unless_the_user_says_that_they_may_change(task, new, tmp_path):
    for index in range(8):
        pixels = np.random.default_rng(index).integers(9, size=(64, 64, 3), dtype=np.uint8)
        pixels[:, :32] += np.uint8(RED)
        pixels[:, 32:] += np.uint8(BLUE)
        pixels[8 * index : 8 * index + 8] += 40
        path = tmp_path / 'data' / 'ab'[index % 2] / f'{"stuvwxyz"[index]}.png'
        save(pixels, path)
        if task != 'cls':
            write(path.with_suffix('.txt'), '0 .2 .2 .8 .2 .8 .8 .2 .9')

    def is_true(image):
        red, blue = (np.nonzero(image[..., band] > 190)[1] for band in (0, 2))
        in_order = not (red.size and blue.size) or red.mean() < blue.mean()
        return in_order and image[..., 1].max() < 130

    new(task).ok()
    assert all(map(is_true, inputs(tmp_path / 'new.py', 'train', 5)))
    if task != 'cls':  # whose example config has no augmentation
        new(task, '--augment', 'all').ok()
        assert not all(map(is_true, inputs(tmp_path / 'new.py', 'train', 5)))


def test_a_classifier_sees_both_ends_of_a_wide_image(cli, tmp_path):
    for index in range(8):
        pixels = np.random.default_rng(index).integers(99, size=(64, 192, 3), dtype=np.uint8)
        pixels[:, :12], pixels[:, -12:] = RED, BLUE
        save(pixels, tmp_path / f'data/{"ab"[index % 2]}/{index}.png')
    config = tmp_path / 'new.py'
    cli('new', 'lct_tiny_imagenet', '--data', tmp_path / 'data', '-o', config).ok()
    for image in (*inputs(config, 'train', 3), *inputs(config, 'test')):
        assert (image[:, 0] == RED).all() and (image[:, -1] == BLUE).all()


def test_objects_too_small_to_see_stop_new_with_the_size_that_shows_them(new, tmp_path):
    for index in range(4):
        picture(tmp_path / f'data/{index}.jpg', (640, 480))
        write(tmp_path / f'data/{index}.txt', '0 .5 .5 .0125 .0167')
    new('det').refused('too small', '--image-size 576')
    assert '576 pixels' in new('det', '--image-size', 576).ok().out


def test_one_count_is_one_grey_in_every_frame_and_every_command(new, cli, tmp_path):
    for index in range(8):
        counts = np.random.default_rng(index).integers(3000, 3100 + 30 * index, (64, 64))
        counts[:16], counts[-1, -1] = 3100, 65535 * (index == 0)
        save(counts.astype(np.uint16), tmp_path / f'data/{"ab"[index % 2]}/{index}.png')
    new('cls').ok()
    images = inputs(config := tmp_path / 'new.py', 'val')
    (grey,) = {int(image[4, 32, 0]) for image in images}
    assert 60 < grey < 200
    cli('train', config, '--work-dir', tmp_path / 'work', '--epochs', 1).ok()
    frame = tmp_path / 'data/a/2.png'
    black, white = Config.fromfile(config).test_pipeline[0].imdecode_backend.pixel_range
    scaled = (np.asarray(Image.open(frame)) - black) / (white - black) * 255
    model = lct_mm.load(tmp_path / 'work')
    expected = model(Image.fromarray(scaled.round().clip(0, 255).astype(np.uint8))).scores
    assert model(frame).scores == pytest.approx(expected, abs=1e-5)
    pytest.importorskip('onnxruntime')
    lct_mm.export(tmp_path / 'work', tmp_path / 'a.onnx')
    assert lct_mm.load(tmp_path / 'a.onnx')(frame).scores == pytest.approx(expected, abs=1e-4)


def test_every_command_works_with_four_bands(new, cli, tmp_path):
    for index in range(8):
        bands = np.random.default_rng(index).integers(256, size=(64, 64, 4), dtype=np.uint8)
        (path := tmp_path / f'data/{"ab"[index % 2]}/{index}.tif').parent.mkdir(
            parents=True, exist_ok=True
        )
        Image.frombytes('RGBX', (64, 64), bands.tobytes()).save(path)
    new('cls').refused('band')
    four_bands = """
model['backbone']['in_channels'] = 4
model['data_preprocessor'] = dict(mean=[128] * 4, std=[64] * 4, to_rgb=False)
steps = [
    dict(type='LoadImageFromFile', color_type='unchanged'),
    dict(type='Resize', scale=(64, 64)),
    dict(type='PackInputs'),
]
train_dataloader['dataset'] = dict(pipeline=steps)
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=steps))"""
    new('cls', extra=four_bands).ok()
    cli('train', tmp_path / 'new.py', '--work-dir', work := tmp_path / 'work', '--epochs', 1).ok()
    cli('test', work).ok()
    cli('predict', work, tmp_path / 'data/a', '--out-dir', tmp_path / 'out').ok()


def test_an_image_without_objects_teaches_a_users_detector_and_not_the_papers(new, tmp_path):
    for index in range(5):
        picture(tmp_path / f'data/{index}.jpg', (64, 64))
        write(tmp_path / f'data/{index}.txt', '0 .5 .5 .5 .5')
    new('det').ok()
    cfg = Config.fromfile(tmp_path / 'new.py')
    init_default_scope('mmdet')
    sample = DATASETS.build(cfg.train_dataloader.dataset)[0]
    sample['data_samples'].gt_instances = sample['data_samples'].gt_instances[:0]

    def loss():
        use_batched_ssd_loss(model := MODELS.build(cfg.model))
        batch = model.data_preprocessor({key: [value] * 2 for key, value in sample.items()}, True)
        return model.parse_losses(model(**batch, mode='loss'))[0]

    assert loss() > 0
    del cfg.model.train_cfg['learn_backgrounds']
    assert torch.equal(loss(), torch.zeros(()))


@pytest.mark.parametrize('task', ['cls', 'det', 'voc'])
def test_no_command_changes_an_input_file(task, new, cli, tmp_path):
    data, work = tmp_path / 'data', tmp_path / 'work'
    for index in range(6):
        picture(data / 'ab'[index % 2] / f'{index}.jpg', (64, 64))
        write(data / 'ab'[index % 2] / f'{index}.txt', '0 .2 .2 .8 .2 .8 .8 .2 .9')
    before = snapshot(data)
    new(task).ok()
    cli('train', tmp_path / 'new.py', '--work-dir', work, '--epochs', 1).ok()
    cli('test', work, '--data-root', data).ok()
    assert snapshot(data) == before
    labels = ('--labels', 'yolo') * (task == 'det')
    for out in (data, data / 'a', tmp_path):
        cli('predict', work, data, '--out-dir', out, '--overwrite', *labels)
        cli('test', work, '--show-dir', out)
        assert snapshot(data).items() >= before.items()
