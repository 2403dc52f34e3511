import shutil
import tarfile
from pathlib import Path

import pytest


@pytest.fixture(scope='module')
def unpacked(request, tmp_path_factory):
    """The files of the archive that the test module names as ``ARCHIVE``."""
    folder = tmp_path_factory.mktemp('stored')
    with tarfile.open(Path(__file__).with_name(request.module.ARCHIVE)) as archive:
        archive.extractall(folder, filter='data')
    return folder


@pytest.fixture(autouse=True)
def in_a_copy(unpacked, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(unpacked, tmp_path / 'copy'))
