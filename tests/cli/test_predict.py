import json
import pickle
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from data_helpers import opened, picture
from helpers import snapshot
from PIL import Image

import lct_mm
from lct_mm import InputError
from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.inference.writers import PredictionWriter
from lct_mm.upstream import installed


def results(project):
    return json.loads((project.root / 'out/predictions.json').read_text())


def test_predictions_equal_the_tests_and_need_no_dataset(trained):
    trained.test(trained.last, '--out', trained.root / 'test.pkl').ok()
    photos = shutil.move(trained.data / 'val2017', trained.root / 'photos')
    shutil.rmtree(trained.data)
    trained.predict(trained.last, photos, '--score-thr', 0).ok()
    tested, content = pickle.loads((trained.root / 'test.pkl').read_bytes()), results(trained)
    for image, expected in zip(content['images'], tested, strict=True):
        scores = [each['score'] for each in image['detections']]
        assert scores == pytest.approx(expected['pred_instances']['scores'].tolist(), abs=1e-4)
        for each in image['detections']:
            assert each['class'] == ('circle', 'square', 'triangle')[each['label']]
        assert Image.open(trained.root / 'out' / image['picture']).size == (256, 256)


def test_files_as_people_keep_them(trained):
    photo, folder = Image.open(trained.images('val')[0]).resize((90, 60)), trained.root / 'été 1'
    (folder / 'more').mkdir(parents=True)
    turned = Image.Exif()
    turned[0x0112] = 6
    photo.save(folder / 'a.JPG', exif=turned)
    photo.convert('RGBA').save(folder / 'a.png')
    photo.convert('L').save(folder / 'more/a.png')
    photo.convert('CMYK').save(folder / 'more/b.jpeg')
    photo.save(folder / 'no suffix', 'PNG')
    for stray in ('notes.txt', '._a.JPG'):
        (folder / stray).write_text('not an image')
    trained.predict(trained.last, folder, folder / 'a.png', folder / 'no suffix').ok()
    sizes = {i['picture']: (i['width'], i['height']) for i in results(trained)['images']}
    assert sizes.pop('pictures/a.JPG') == (60, 90)
    names = ('a.png', 'more/a.png', 'more/b.jpeg', 'no suffix.jpg')
    assert sizes == {f'pictures/{name}': (90, 60) for name in names}
    assert len(snapshot(trained.root / 'out/pictures')) == 5


def test_an_unreadable_image_is_named_and_costs_no_other(trained):
    (bad := trained.images('val')[0]).write_bytes(b'')
    trained.predict(trained.last, bad.parent).refused(bad.name)
    assert ['error' in image for image in results(trained)['images']] == [True, False, False]


def test_earlier_results_are_replaced_only_when_asked_and_are_never_input(trained):
    trained.predict(trained.last, trained.images('val')[0]).ok()
    before = snapshot(trained.root / 'out')
    trained.predict(trained.last, trained.root).refused('--overwrite')
    trained.predict(trained.last, trained.root / 'out', '--overwrite').refused('no image')
    assert snapshot(trained.root / 'out') == before
    trained.predict(trained.last, trained.root, '--overwrite').ok()
    assert len(results(trained)['images']) == 8 + 1  # the run's curves


def test_class_names_come_from_the_checkpoint_and_stay_text(trained):
    checkpoint, names = read_checkpoint(trained.last), [r'$\nope$', '"$x_$"', r'é $\frac$']
    checkpoint['meta']['dataset_meta']['classes'] = names
    torch.save(checkpoint, trained.last)
    trained.predict(trained.last, trained.images('val')[0], '--score-thr', 0).ok()
    assert results(trained)['classes'] == names


@pytest.mark.parametrize(
    ('arguments', 'words'),
    [
        (['gone.jpg'], 'gone.jpg'),
        (['--score-thr', 30], '0 and 1'),
        (['--device', 'tpu'], '--device'),
    ],
)
def test_a_bad_argument(trained, arguments, words):
    trained.predict(trained.last, trained.data, *arguments).refused(words)


def test_a_classifier_names_its_best_classes(finished, project_of):
    project = project_of('cls')
    project.predict(finished('cls')[0].last, project.data / 'val').ok()
    for image in results(project)['images']:
        scores = [each['score'] for each in image['top']]
        assert scores == sorted(scores, reverse=True)
        assert sum(scores) == pytest.approx(1, abs=1e-3)
        assert (project.root / 'out' / image['picture']).is_file()


def test_a_segmenter_writes_the_masks_that_the_test_scores(finished, project_of):
    checkpoint, project = finished('seg')[0].last, project_of('seg')
    flags = ['--out', project.root / 'tested', '--show-dir', project.root / 'shown']
    assert re.search(
        r'\ntriangle +[\d,]+ ', project.test(checkpoint, *flags).ok().out
    )  # per-class IoU
    assert len(list(project.root.glob('shown/*.jpg'))) == 3
    project.predict(checkpoint, project.data / 'val2017').ok()
    tested = sorted(project.root.glob('tested/*.png'))
    for image, expected in zip(results(project)['images'], tested, strict=True):
        mask = np.asarray(Image.open(project.root / 'out' / image['mask']))
        assert (mask == np.asarray(Image.open(expected))).mean() > 0.999
        for region in image['regions']:
            assert region['pixels'] == (mask == region['label']).sum()


@pytest.mark.parametrize('task', ['cls', 'det', 'seg'])
def test_slivers_of_images(finished, project_of, task):
    project = project_of(task)
    for size in ((1, 1), (40, 1), (2, 40)):
        Image.new('RGB', size).save(project.root / f'{size}.png')
    project.predict(finished(task)[0].last, *project.root.glob('*.png')).ok()
    assert len(snapshot(project.root / 'out/pictures')) == 3


def test_names_that_no_font_has_are_numbered_with_a_legend(trained):
    checkpoint = read_checkpoint(trained.last)
    checkpoint['meta']['dataset_meta']['classes'] = ['Ωμέγα', '\u0378', 'c']  # never assigned
    torch.save(checkpoint, trained.last)
    out = trained.predict(trained.last, trained.images('val')[0], '--score-thr', 0).ok().out
    assert 'numbered: #1 \u0378.' in out


@pytest.mark.parametrize('kind', ['coco', 'yolo'])
def test_labels_are_read_back_as_they_were_predicted(trained, kind):
    photos = trained.data / 'train2017'
    Image.open(trained.images('val')[0]).resize((90, 60)).save(photos / 'a.png')
    Image.open(trained.images('val')[1]).save(photos / 'a.jpg')
    flags = photos, '--score-thr', 0, '--labels', kind, '--no-pictures'
    trained.predict(trained.last, *flags).ok()
    assert not (trained.root / 'out/pictures').exists()
    items = opened(trained.root / 'out/dataset').samples
    read = {item.image.read_bytes(): item.instances for item in items}
    assert len(read) == 7
    for image in results(trained)['images']:
        boxes = [d for d in image['detections'] if min(np.subtract(d['box'][2:], d['box'][:2]))]
        instances = read[Path(image['path']).read_bytes()]
        assert [each.name for each in instances] == [each['class'] for each in boxes] != []
        assert np.allclose([e.box for e in instances], [e['box'] for e in boxes], atol=0.1)
    trained.predict(trained.last, *flags, '--overwrite').refused('may have been corrected')


def test_a_full_disk_keeps_the_results_so_far(trained):
    resource = pytest.importorskip('resource')
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(InputError, match='holds the first'):
            lct_mm.predict(
                trained.last,
                trained.data,
                out_dir=trained.root / 'out',
                score_thr=0,
                pictures=False,
            )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert 0 < len(results(trained)['images']) < 8


@pytest.mark.parametrize('flags', [[], ['--overwrite']])
def test_photos_in_the_results_folder_are_never_replaced(trained, flags):
    out = trained.root / 'out'
    photos = shutil.copytree(trained.data / 'val2017', out / 'pictures')
    before = snapshot(out)
    trained.predict(trained.last, photos, *flags).refused('could replace', '--out-dir')
    trained.predict(trained.last, trained.data / 'val2017', *flags).refused('could replace')
    assert snapshot(out) == before
    trained.predict(trained.last, photos, '--no-pictures', *flags).ok()
    assert before.items() < snapshot(out).items()
    trained.predict(trained.last, photos, '--overwrite').refused('could replace')
    assert before.items() < snapshot(out).items()


def test_overwriting_removes_only_what_the_earlier_run_drew(trained):
    out, (first, second, _) = trained.root / 'out', trained.images('val')
    trained.predict(trained.last, first).ok()
    (out / 'pictures/notes.txt').write_text('mine')
    trained.predict(trained.last, out / 'pictures', '--overwrite').refused('could replace')
    listed = results(trained)
    listed['images'].append(dict(picture=str(first)))  # a damaged list deletes nothing else
    (out / 'predictions.json').write_text(json.dumps(listed))
    trained.predict(trained.last, second, '--overwrite').ok()
    assert {path.name for path in snapshot(out / 'pictures')} == {second.name, 'notes.txt'}
    assert first.exists()


def test_another_programs_json_is_never_replaced(trained):
    (out := trained.root / 'out').mkdir()
    shutil.copy(trained.labels('val'), out / 'predictions.json')
    trained.predict(trained.last, trained.data, '--overwrite').refused('did not write it')
    assert (out / 'predictions.json').read_bytes() == trained.labels('val').read_bytes()


def test_a_test_replaces_only_its_own_pickle(trained):
    mine, ours = trained.root / 'mine.pkl', trained.root / 'ours.pkl'
    mine.write_bytes(pickle.dumps('mine'))
    trained.test(trained.last, '--out', mine).refused(mine, 'another name')
    assert pickle.loads(mine.read_bytes()) == 'mine'
    for _ in range(2):
        trained.test(trained.last, '--out', ours, '--no-report').ok()
        assert len(pickle.loads(ours.read_bytes())) == 3


def test_a_test_never_draws_over_its_images(trained):
    (trained.data / '.lct-mm-results').touch()
    before = snapshot(trained.data)
    trained.test(trained.last, '--show-dir', trained.data).refused('holds the images')
    assert snapshot(trained.data) == before


def test_no_command_replaces_its_own_input(trained, cli):
    (child := trained.root / 'child.py').write_text("_base_ = 'my.py'")
    weights = shutil.copy(trained.last, trained.root / 'model.onnx')
    before = snapshot(trained.root)
    commands = [
        ('new', child, '--data', trained.data, '-o', trained.config),
        ('adapt', child, '--backbone', 'lct_tiny', '-o', trained.config),
    ]
    if installed('onnxscript'):
        commands.append(('export', trained.config, weights, '-o', weights))
    for command in commands:
        cli(*command, '--overwrite').refused('is an input')
    assert snapshot(trained.root) == before


def test_each_input_has_one_result_whatever_its_name(finished, project_of):
    project, long_name = project_of('seg'), f'{"x" * 246}.jpg'
    for name in ('a.jpg', 'a.png', long_name):
        picture(project.root / 'photos' / name)
    project.predict(finished('seg')[0].last, project.root / 'photos').ok()
    files = {image[key] for image in results(project)['images'] for key in ('mask', 'picture')}
    assert [(project.root / 'out' / file).is_file() for file in files] == [True] * 6


def test_sigterm_closes_the_files(trained, monkeypatch):
    write = PredictionWriter.write

    def write_and_stop(writer, outcome):
        write(writer, outcome)
        if Path(outcome.path) == trained.images('val')[1]:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(PredictionWriter, 'write', write_and_stop)
    result = trained.predict(trained.last, trained.data / 'val2017', '--labels', 'coco')
    assert result.code == 143
    assert len(results(trained)['images']) >= 2
    (labels,) = (trained.root / 'out/dataset').rglob('*.json')
    assert json.loads(labels.read_text())['images']


def test_yolo_labels_lie_where_ultralytics_looks_for_them(trained):
    for name in ('a/images/1.jpg', 'b/2.jpg'):
        picture(trained.root / 'photos' / name)
    trained.predict(trained.last, trained.root / 'photos', '--labels', 'yolo').ok()
    folder = trained.root / 'out/dataset'
    assert 'val: images' in (folder / 'data.yaml').read_text()
    labels = ['/labels/'.join(str(each).rsplit('/images/', 1)) for each in folder.rglob('*.jpg')]
    assert [Path(each).with_suffix('.txt').is_file() for each in labels] == [True] * 2
