import io
import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, repeat

import numpy as np
import pytest
import torch
from mmengine.registry import DefaultScope, init_default_scope
from PIL import Image

import lct_mm
from lct_mm import InputError
from lct_mm.checkpoints.io import read_checkpoint

ARRAYS = dict(cls=['scores'], det=['boxes', 'scores', 'labels'], seg=['mask'])


@pytest.fixture(scope='module')
def detector(first_run):
    return lct_mm.load(first_run[0].work, score_thr=0)


@pytest.mark.parametrize('task', ARRAYS)
def test_every_form_of_an_image_gives_the_same_result(task, finished):
    project = finished(task)[0]
    model = lct_mm.load(project.work, score_thr=0, batch_size=3)
    path = next(project.data.rglob('*.jpg'))
    photo, alone = Image.open(path), model(path)
    other, *same = model([photo.resize((40, 90)), str(path), photo, np.asarray(photo)])
    assert other.image.shape == (90, 40, 3)
    for result in same:
        assert (result.image == np.asarray(photo)).all()
        for name in ARRAYS[task]:
            assert np.isclose(getattr(result, name), getattr(alone, name), atol=1e-3).mean() > 0.999
    assert json.loads(json.dumps(alone.to_dict()))['path'] == str(path)
    shown = Image.open(io.BytesIO(alone._repr_png_()))
    assert shown.tobytes() == alone.plot().tobytes() != photo.resize(shown.size).tobytes()


@pytest.mark.parametrize(
    ('given', 'words'),
    [
        ([], 'empty'),
        (np.zeros((8, 8, 3)), 'float64'),
        (np.zeros((3, 8, 8), np.uint8), r'shape \(3, 8, 8\)'),
        (np.zeros((2, 8, 8, 3), np.uint8), 'as a list'),
        (np.zeros((0, 8, 3), np.uint8), 'shape'),
        (torch.zeros(8, 8, 3), 'Tensor is not an image'),
        ([None], 'not an image'),
        ('gone.jpg', 'gone.jpg'),
        ('.', 'stream'),
    ],
    ids=lambda each: each if isinstance(each, str) else '',
)
def test_bad_input_is_named(detector, given, words):
    with pytest.raises(InputError, match=words):
        detector(given)


def test_half_precision_gives_nearly_the_same_scores(finished):
    image, work = np.full((40, 40, 3), 99, np.uint8), finished('cls')[0].work
    exact, half = (lct_mm.load(work, precision=each)(image).scores for each in ('fp32', 'bf16'))
    assert 0 < np.abs(exact - half).max() < 0.02


def test_a_stream_reads_only_a_little_ahead_and_leaves_no_thread(detector):
    threads, endless = threading.active_count(), repeat(np.zeros((8, 8, 3), np.uint8))
    results = detector.stream(endless)
    assert len(list(islice(results, 3))) == 3
    results.close()
    assert threading.active_count() == threads


def test_a_stream_gives_the_results_before_an_unreadable_image(detector, first_run):
    results = detector.stream([first_run[0].data / 'val2017', 'gone.jpg'])
    assert [each.path for each in islice(results, 3)] == first_run[0].images('val')
    with pytest.raises(InputError, match='gone'):
        next(results)


def test_models_disturb_neither_each_other_nor_the_caller(finished, tmp_path, capsys):
    project, others = finished('det')[0], [finished(task)[0].work for task in ('cls', 'seg')]
    checkpoint = read_checkpoint(project.last)
    checkpoint['meta']['dataset_meta']['classes'] = ('cat', 'dog', 'owl')
    torch.save(checkpoint, tmp_path / 'animals.pth')
    init_default_scope('mmseg')
    capsys.readouterr()
    before = torch.get_rng_state().tolist(), list(logging.root.handlers), logging.root.level
    models = [
        lct_mm.load(each, score_thr=0) for each in (project.last, *others, tmp_path / 'animals.pth')
    ]
    first, *_, last = (model(project.images('val')[0]).to_dict() for model in models)
    assert first['detections'][0]['class'] in ('circle', 'square', 'triangle')
    assert last['detections'][0]['class'] in ('cat', 'dog', 'owl')
    assert DefaultScope.get_current_instance().scope_name == 'mmseg'
    assert (torch.get_rng_state().tolist(), logging.root.handlers, logging.root.level) == before
    assert capsys.readouterr() == ('', '')


def test_train_and_test_return_their_results_and_print_nothing(project, capsys):
    run = lct_mm.train(project.config, data_root=project.data, work_dir=project.work, epochs=1)
    tested = lct_mm.test(run.work_dir)
    assert tested.scores[run.metric] == run.best_score
    assert all(each.is_file() for each in (run.best_checkpoint, run.curves, tested.report))
    assert capsys.readouterr() == ('', '')


def test_a_large_photos_logits_are_not_enlarged_to_it(finished, monkeypatch):
    project = finished('seg')[0]
    model, photo = (
        lct_mm.load(project.work),
        Image.open(project.images('val')[0]).resize((900, 600)),
    )
    exact = model(photo).mask
    monkeypatch.setattr('lct_mm.inference.handlers.MAX_LOGITS', 4 * 300 * 200)
    assert model.backend.prepare(np.asarray(photo))[1].ori_shape[1] <= 300
    assert (model(photo).mask == exact).mean() > 0.98


def test_a_source_that_reuses_its_buffer_gets_each_frames_own_result(detector):
    def frames():
        buffer = np.zeros((64, 64, 3), np.uint8)
        for level in range(12):
            buffer[:] = level
            yield buffer

    assert [result.image[0, 0, 0] for result in detector.stream(frames())] == list(range(12))


def test_threads_may_load_models_and_make_their_first_calls_at_once(first_run):
    photo = first_run[0].images('val')[0]
    with ThreadPoolExecutor(4) as pool:
        model, *_ = pool.map(lambda _: lct_mm.load(first_run[0].last, score_thr=0), range(4))
        first, *others = pool.map(model, [photo] * 4)
    assert all(np.array_equal(first.boxes, other.boxes) for other in others)
