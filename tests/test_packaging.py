"""Installs the project as users do, and runs it away from the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from helpers import REPO


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / 'source'
    for name in ('lct_mm', 'configs', 'tools'):
        shutil.copytree(REPO / name, folder / name, ignore=shutil.ignore_patterns('__pycache__'))
    for name in (
        'pyproject.toml',
        'setup.py',
        'MANIFEST.in',
        'README.md',
        'LICENSE',
        'model-index.yml',
    ):
        shutil.copy(REPO / name, folder)
    return folder


def wheel(source):
    run(sys.executable, '-m', 'build', '--no-isolation', source)  # by way of the sdist
    return next((source / 'dist').glob('*.whl'))


def git_url(source):
    identity = ('-c', 'user.name=test', '-c', 'user.email=test@example.invalid')
    for command in (['init'], ['add', '.'], ['commit', '--no-gpg-sign', '-m', 'All']):
        run('git', *identity, *command, cwd=source)
    return f'git+{source.as_uri()}'


@pytest.mark.parametrize('route', [wheel, git_url])
def test_an_installed_copy_trains_a_shipped_config(route, source, tmp_path, sample_data):
    site = tmp_path / 'site'
    offline = ('--no-deps', '--no-build-isolation', '--no-index')
    run(sys.executable, '-m', 'pip', 'install', *offline, '--target', site, route(source))
    shutil.rmtree(source)
    assert (site / 'lct_mm/.mim/tools/train.py').is_file()

    (tmp_path / 'data').mkdir()
    (tmp_path / 'data/coco').symlink_to(sample_data / 'coco')
    short = ['train_cfg.max_epochs=1', 'train_dataloader.batch_size=2']
    short += [f'{split}_dataloader.dataset.indices=2' for split in ('train', 'val')]
    there = dict(cwd=tmp_path, env={**os.environ, 'PYTHONPATH': str(site)})
    out = run(
        site / 'bin/lct-mm', 'train', 'ssdlite_lct_tiny_coco', '--cfg-options', *short, **there
    )
    assert 'coco/bbox_mAP' in out
    assert 'from lct_tiny' in out
    assert (tmp_path / 'work_dirs/ssdlite_lct_tiny_coco/epoch_1.pth').is_file()
    find = "import lct_mm; print(lct_mm.config('ssdlite_lct_tiny_coco'))"
    assert run(sys.executable, '-c', find, **there).startswith(str(site / 'lct_mm/.mim'))
