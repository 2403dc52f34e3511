"""Runs every command and Python snippet of the README, in order, on a few generated images."""

import re
import runpy
import shlex
import shutil
import sys

import pytest
from helpers import REPO
from mmengine import Config

from lct_mm.configuration.building import build_inference_model
from lct_mm.datasets.synthetic.layouts import write_coco
from lct_mm.deploy.runtime import OPSET

BLOCKS = re.findall(r'```(\w*)\n(.*?)```', (REPO / 'README.md').read_text('utf-8'), re.DOTALL)

FEW_IMAGES = [
    f'{split}_dataloader.{setting}'
    for split in ('train', 'val', 'test')
    for setting in ('dataset.indices=2', 'num_workers=0')
]
SHORT_RUN = ['--epochs', '1', '--batch-size', '2', '--image-size', '96']
#: What is added to a command to keep it short.
SHORTER = {
    'tools/train.py': [*SHORT_RUN, '--cfg-options', *FEW_IMAGES],
    'compare': [*SHORT_RUN, '--seeds', '0', '--cfg-options', *FEW_IMAGES],
    'train': SHORT_RUN,
}


@pytest.fixture
def clone(tmp_path, sample_data, monkeypatch):
    """A folder with the files of a clone, and with the user's files that the README names."""
    for name in ('configs', 'tools', 'docs'):
        (tmp_path / name).symlink_to(REPO / name)
    (tmp_path / 'data').mkdir()
    (tmp_path / 'data/coco').symlink_to(sample_data / 'coco')
    write_coco(tmp_path / 'path/to/data', train=4, val=2)
    shutil.copytree(tmp_path / 'path/to/data/val2017', tmp_path / 'photos')
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_command(words, cli, monkeypatch):
    program, name, *_ = words
    words = [*words[1:], *SHORTER.get(name, [])]
    if program == 'make':  # the demo has a test of its own, and this is `make test`
        assert re.search(rf'^{name}:', (REPO / 'Makefile').read_text(), re.MULTILINE)
    elif program == 'python':
        monkeypatch.setattr(sys, 'argv', words)
        runpy.run_path(name, run_name='__main__')
    else:
        assert program == 'lct-mm'
        cli(*words).ok()


def run_snippet(code, folder):
    if config_name := re.match(r'# (\w+\.py)\n', code):
        (path := folder / config_name[1]).write_text(code)
        build_inference_model(Config.fromfile(path)).init_weights()
    else:
        exec(code, {})


@pytest.mark.skipif(OPSET < 18, reason='a detector needs the newer exporter')
def test_the_readme_runs_from_top_to_bottom(clone, cli, hub, monkeypatch, capsys):
    for language, text in BLOCKS:
        if language == 'python':
            run_snippet(text, clone)
        else:
            for line in text.splitlines():
                run_command(shlex.split(line, comments=True), cli, monkeypatch)

    assert 'cat' in capsys.readouterr().out
    assert '"class": "cat"' in (clone / 'predictions/predictions.json').read_text()
    for result in ('found.jpg', 'adapted.py', 'work_dirs/compare/comparison.tex', 'model.onnx'):
        assert (clone / result).is_file()
