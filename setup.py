"""Puts the configs and tools into the wheel, under ``.mim``. The metadata is in pyproject.toml."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithMim(build_py):
    def run(self) -> None:
        package = Path(self.build_lib, 'lct_mm')
        shutil.rmtree(package, ignore_errors=True)  # an earlier build may hold deleted files
        super().run()
        for folder in ('configs', 'tools'):
            shutil.copytree(
                folder, package / '.mim' / folder, ignore=shutil.ignore_patterns('__pycache__')
            )
        shutil.copy('model-index.yml', package / '.mim')


setup(cmdclass={'build_py': BuildWithMim})
