"""Exported files at work: in `load`, and in the programs that the docs show."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import REPO, micro_model, python
from PIL import Image

import lct_mm
from lct_mm import InputError
from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.datasets.image_reader import ImageReader
from lct_mm.deploy.pipeline_description import describe_pipeline
from lct_mm.deploy.runtime import OPSET
from lct_mm.inference.pipeline import ImagePipeline
from lct_mm.tasks import get_task
from lct_mm.upstream import installed

pytest.importorskip('onnxruntime')
SNIPPETS = re.findall(r'```(python|sh)\n(.*?)```', (REPO / 'docs/export.md').read_text(), re.DOTALL)


@pytest.fixture(scope='module')
def folder(first_run, tmp_path_factory):
    """Has a detector with lively weights as `weights.pth`, and a photo that is not square."""
    folder = tmp_path_factory.mktemp('files')
    checkpoint = read_checkpoint(first_run[0].last)
    checkpoint['state_dict'] = micro_model('det', folder)[1].state_dict()
    torch.save(checkpoint, folder / 'weights.pth')
    shutil.copytree(first_run[0].data / 'train2017', folder / 'images')
    Image.open(first_run[0].images('val')[0]).resize((330, 200)).save(folder / 'photo.jpg')
    return folder


@pytest.mark.skipif(OPSET < 18, reason='a detector needs the newer exporter')
def test_the_docs_commands_and_programs_run_and_give_pytorchs_boxes(folder, cli, monkeypatch):
    monkeypatch.chdir(folder)
    scripts = ''.join(text for kind, text in SNIPPETS if kind == 'sh')
    for command in re.findall(r'^lct-mm ([^#\n]*)', scripts, re.MULTILINE):
        words = command.replace('MODEL', 'weights.pth').replace('path/to/train/', '').split()
        if 'model.xml' not in words or installed('openvino'):
            cli(*words, *['--force'] * ('--int8' in words)).ok()

    photos = [Path('photo.jpg'), *Path('images').iterdir()]
    expected = lct_mm.load('weights.pth')(photos)
    for file in ('model.onnx', 'model_batch.onnx', 'model_cv.onnx'):
        for found, wanted in zip(lct_mm.load(file)(photos), expected, strict=True):
            assert found.labels.tolist() == wanted.labels.tolist() != []
            assert np.allclose(found.boxes, wanted.boxes, atol=0.01)

    programs = [text for kind, text in SNIPPETS if kind == 'python']
    assert len(programs) == 2
    for program in programs:
        result = python(f"import sys; sys.modules['torch'] = None\n{program}")
        assert result.returncode == 0, result.stderr
        rows = [line.split() for line in result.stdout.splitlines()]
        assert [row[0] for row in rows] == [expected[0].classes[n] for n in expected[0].labels]
        assert np.allclose(np.array([row[2:] for row in rows], float), expected[0].boxes, atol=1)


@pytest.mark.skipif(OPSET < 18, reason='a free batch needs the newer exporter')
@pytest.mark.parametrize(('task', 'array'), [('cls', 'scores'), ('seg', 'mask')])
def test_a_file_with_a_free_batch_gives_its_checkpoints_results(task, array, finished, tmp_path):
    project, file = finished(task)[0], tmp_path / 'a.onnx'
    lct_mm.export(project.work, file, dynamic_batch=True)
    photos = [Image.open(each).resize((90, 64)) for each in sorted(project.data.rglob('*.jpg'))[:3]]
    for pair in zip(lct_mm.load(file)(photos), lct_mm.load(project.work)(photos), strict=True):
        assert np.isclose(*(getattr(each, array) for each in pair), atol=1e-4).mean() > 0.98


CROP = dict(type='CenterCrop', crop_size=64)
FIT = dict(type='Resize', scale=(133, 70), keep_ratio=True)


@pytest.mark.parametrize(
    ('task', 'steps'),
    [
        ('cls', [dict(type='ResizeEdge', scale=73), CROP]),
        (
            'cls',
            [dict(type='ResizeEdge', scale=70, backend='pillow', interpolation='bicubic'), CROP],
        ),
        ('det', [FIT, dict(type='Pad', size_divisor=32, pad_val=dict(img=(1, 2, 3)))]),
        ('det', [FIT]),
    ],
    ids=['crop', 'pillow', 'padded pixels', 'padded by the model'],
)
def test_the_described_preprocessing_is_the_pipelines(task, steps, folder, tmp_path):
    pack = dict(type=dict(cls='PackInputs', det='PackDetInputs')[task])
    extra = f"""
test_dataloader = dict(dataset=dict(pipeline={[*steps, pack]}))
model['data_preprocessor'] = dict(pad_size_divisor=32)"""
    cfg, model = micro_model(task, tmp_path, extra)
    pipeline, photo = ImagePipeline(cfg), ImageReader().read(folder / 'photo.jpg')[:, :251]
    (expected,) = (normalize := model.data_preprocessor)(pipeline(photo))['inputs']
    found, _ = describe_pipeline(pipeline, model, get_task(cfg), pipeline.input_size(model))(photo)
    assert torch.allclose(
        (torch.from_numpy(found) - normalize.mean) / normalize.std, expected, atol=1e-5
    )


def test_a_file_that_is_not_ours_is_refused(tmp_path):
    import onnx

    text = '<ir_version: 8, opset_import: ["": 18]> g (float[1] x) => (float[1] y) {y = Neg(x)}'
    model, path = onnx.parser.parse_model(text), tmp_path / 'a.onnx'
    for metadata, words in (
        ({}, 'Export it again'),
        (dict(preprocessing='{}', format_version='9'), 'Upgrade'),
        (dict(preprocessing='{}', format_version='print(1)'), 'damaged'),
    ):
        onnx.helper.set_model_props(model, metadata)
        onnx.save(model, path)
        with pytest.raises(InputError, match=words):
            lct_mm.load(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r'cannot run .*a\.onnx'):
        lct_mm.load(path)
