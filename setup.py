"""Chooses the dependencies, and puts the configs and tools into the wheel, under ``.mim``.

The rest of the metadata is in pyproject.toml.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

#: The packages whose versions must match mmcv's compiled ops, by import name.
STACK = {
    'torch': 'torch>=2.4',  # earlier ones need NumPy 1, and lack what `benchmark` uses on a GPU
    'torchvision': 'torchvision',
    'mmengine': 'mmengine==0.10.7',
    'mmcv': 'mmcv-lite==2.1.0',  # full mmcv needs a compiler; mmdet and mmseg refuse 2.2
    'mmdet': 'mmdet==3.3.0',
    'mmseg': 'mmsegmentation==1.2.2',
    'mmpretrain': 'mmpretrain==1.2.0',
}

OTHER_DEPENDENCIES = [
    'av>=14.1',
    'hotcoco>=1.3',
    'huggingface_hub',
    'jinja2',
    'onnx',
    'onnxruntime',
    'onnxscript',
    'pillow>=10.1',
    'platformdirs',
    'pycocotools',
    'pyyaml',
    'rich',
    'safetensors',
    'scipy',
    # The libraries import these without declaring them. setuptools 81 has no pkg_resources.
    'ftfy',
    'regex',
    'setuptools<81',
]

#: If mmcv has its compiled ops, this prints the installed packages of STACK and NumPy's version.
PROBE_SCRIPT = f"""
import importlib.metadata, importlib.util, json, pathlib
mmcv = importlib.util.find_spec('mmcv')
if mmcv and mmcv.origin and any(pathlib.Path(mmcv.origin).parent.glob('_ext.*')):
    installed = [name for name in {list(STACK)} if importlib.util.find_spec(name)]
    print(json.dumps([installed, importlib.metadata.version('numpy')]))
"""


def dependencies() -> list[str]:
    """Return the requirements. If compiled mmcv is installed, its stack is left as it is.

    Static metadata cannot express that, because ``mmcv`` and ``mmcv-lite`` are two distributions
    that install into the same folder.
    """
    # pip hides the environment from a build through PYTHONPATH, which -E ignores.
    found = subprocess.check_output([sys.executable, '-E', '-c', PROBE_SCRIPT], text=True)
    if not found:
        return [*STACK.values(), *OTHER_DEPENDENCIES]
    installed, numpy = json.loads(found)
    missing = [requirement for name, requirement in STACK.items() if name not in installed]
    # NumPy's minor version is pinned, because another dependency could upgrade it.
    same_numpy = 'numpy~={}.{}.0'.format(*numpy.split('.'))
    return [*missing, same_numpy, *OTHER_DEPENDENCIES]


class BuildWithMim(build_py):
    """Builds the package, and copies the configs, tools and model index into ``lct_mm/.mim``."""

    def run(self) -> None:
        package = Path(self.build_lib, 'lct_mm')
        shutil.rmtree(package, ignore_errors=True)  # An earlier build may hold deleted files.
        super().run()
        for folder in ('configs', 'tools'):
            shutil.copytree(
                folder, package / '.mim' / folder, ignore=shutil.ignore_patterns('__pycache__')
            )
        shutil.copy('model-index.yml', package / '.mim')


setup(install_requires=dependencies(), cmdclass={'build_py': BuildWithMim})
