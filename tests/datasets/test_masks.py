"""Faulty segmentation data stops a run before its first step."""

import pytest
from PIL import Image


@pytest.mark.parametrize(
    'name', ['SegmentationClassAug/2008_000005.png', 'SegmentationClass/2008_000009.png']
)
@pytest.mark.parametrize(
    ('spoil', 'words'),
    [
        (lambda path: path.unlink(), 'is missing'),
        (lambda path: path.write_bytes(path.read_bytes()[:-200]), 'truncated'),
        (
            lambda path: Image.new('L', (128, 256)).save(path),
            'is 128×256, but its image is 256×256',
        ),
        (lambda path: Image.new('L', (256, 256), 4).save(path), 'holds 4,'),
        (lambda path: Image.new('RGB', (256, 256)).save(path), 'colours'),
    ],
)
def test_a_faulty_mask(project_of, name, spoil, words):
    project = project_of('voc')
    spoil(project.data / name)
    assert 'Training on' not in project.train('--from-scratch').refused(name, words).out


def test_a_head_for_other_classes(project_of):
    options = ['model.auxiliary_head.num_classes=21']
    project_of('seg').train(options=options).refused('model.auxiliary_head.num_classes=4')


@pytest.mark.parametrize('option', ['batch_size=1', 'drop_last=False'])
def test_deeplabv3_on_a_batch_of_one(project_of, option):
    result = project_of('seg').train(options=[f'train_dataloader.{option}'])
    assert 'Training on' not in result.refused('batch of one', 'batch_size').out


def test_a_head_left_on_another_map(project_of):
    options = ['model.backbone.out_indices=(0,1,2,3)']
    project_of('seg').train(options=options).refused('decode_head.in_channels', 'in_index')
