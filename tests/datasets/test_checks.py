"""Faulty and awkward data, as ``train`` and ``test`` meet it."""

import shutil

import pytest
from helpers import edit_json

ONE_EPOCH = ['train_cfg.max_epochs=1']


def truncate(path, share=0.5):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])


def test_a_missing_dataset_stops_before_anything_is_made(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli('train', 'ssdlite_lct_base_coco').refused('data/coco', '--data-root')
    assert not any(tmp_path.iterdir())


def test_missing_validation_labels(project):
    project.labels('val').unlink()
    project.train().refused('instances_val2017.json is missing')


@pytest.mark.parametrize('split', ['train', 'val'])
def test_a_missing_image_is_found_at_start_up(project, split):
    (image := project.images(split)[1]).unlink()
    assert 'Epoch' not in project.train().refused(image, 'missing').out


@pytest.mark.parametrize('share', [0, 0.5])
def test_training_skips_an_unreadable_image_and_names_it_once(project, share):
    truncate(image := project.images('train')[1], share)
    assert project.train().ok().out.count(f'Skipping an image. {image}') == 1


def test_many_unreadable_images_stop_training_across_workers(project):
    for image in project.images('train')[:4]:
        truncate(image)
    project.train(options=['train_dataloader.num_workers=2']).refused('4 training images', '.jpg')


@pytest.mark.parametrize('workers', [0, 1])
def test_an_unreadable_image_is_an_error_in_evaluation(trained, workers):
    truncate(image := trained.images('val')[1])
    # Outside test mode, a dataset would quietly score another image in its place.
    options = [f'test_dataloader.num_workers={workers}', 'test_dataloader.dataset.test_mode=False']
    trained.test(trained.last, options=options).refused(f'error: {image} is empty, truncated')


@pytest.mark.parametrize(('batch', 'steps'), [(2, 3), (32, 1)])
def test_no_image_is_lost_to_the_batch_size(project, batch, steps):
    out = project.train(options=[*ONE_EPOCH, f'train_dataloader.batch_size={batch}']).ok().out
    assert f'[{steps}/{steps}]' in out


def test_never_an_epoch_of_no_steps(project):
    options = ['train_dataloader.batch_size=32', 'train_dataloader.drop_last=True']
    project.train(options=options).refused('5 images, less than one batch')


def test_a_last_batch_of_one_on_a_map_of_one_pixel(project):
    options = ['train_dataloader.dataset.pipeline.2.scale=(64,64)']
    project.train(options=options).refused('drop_last=True')
    project.train(options=[*options, 'train_dataloader.drop_last=True']).ok()


@pytest.mark.parametrize(('keep_empty', 'images'), [(False, 1), (True, 5)])
def test_images_with_no_box(project, keep_empty, images):
    edit_json(project.labels('train'), lambda c: c.update(annotations=c['annotations'][:1]))
    option = f'train_dataloader.dataset.filter_cfg.filter_empty_gt={not keep_empty}'
    assert f'{images} images' in project.train(options=[*ONE_EPOCH, option]).ok().out


def test_no_box_at_all(project):
    edit_json(project.labels('train'), lambda content: content.update(annotations=[]))
    project.train().refused('no usable image')


def test_bccds_boxes_of_zero_size(cli, sample_data, tmp_path):
    shutil.copytree(
        sample_data / 'bccd/BCCD', data := tmp_path / 'bccd', copy_function=shutil.copyfile
    )
    (data / 'ImageSets/Main/train.txt').write_text('BloodImage_00343\nBloodImage_00338\n')
    (data / 'ImageSets/Main/val.txt').write_text('BloodImage_00338\n')
    no_crop = 'train_dataloader.dataset.pipeline.3.min_crop_size=1.0'  # which could lose them
    flags = ['--data-root', data, '--work-dir', tmp_path / 'work', '--cfg-options', no_crop]
    out = cli('train', 'ssdlite_lct_tiny_bccd', *flags, *ONE_EPOCH).ok().out
    assert 0 < float(out.split(' loss: ')[1].split()[0]) < 100


@pytest.mark.parametrize(
    ('change', 'words'),
    [
        (lambda content: content['categories'].reverse(), 'orders them differently'),
        (lambda content: content['categories'][0].update(name='disc'), 'lacks circle'),
        (lambda content: content.pop('categories'), 'not COCO JSON'),
        (lambda content: content['annotations'][0].pop('area'), 'area'),
    ],
)
def test_labels_that_would_be_misread(project, change, words):
    edit_json(project.labels('train'), change)
    project.train().refused(words)


def test_truncated_labels(project):
    truncate(project.labels('val'))
    project.train().refused(project.labels('val'), 'not COCO JSON')


def test_a_head_for_other_classes(project):
    project.train(options=['model.bbox_head.num_classes=80']).refused('num_classes=3')


def test_an_evaluator_left_on_other_labels(project):
    other = 'val_dataloader.dataset.ann_file=annotations/instances_train2017.json'
    project.train(options=[other]).refused('val_evaluator.ann_file')
