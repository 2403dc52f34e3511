"""Every repair of a library's fault, and every use of its private API, one a file."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from . import opencv
from .import_hooks import when_imported

LIBRARIES = ('mmpretrain', 'mmdet', 'mmseg')

#: Each repair, and the module that it follows. It acts only where its fault is present.
REPAIRS = {
    'mmcv_ops': 'mmcv',
    'safe_load': 'mmengine.runner.checkpoint',
    'multimodal': 'mmpretrain.utils.dependency',
    'ssd_head': 'mmdet.models.dense_heads.ssd_head',
}


def installed(library: str) -> bool:
    return find_spec(library) is not None


def repair() -> None:
    opencv.check()
    for name, faulty in REPAIRS.items():

        def apply(module: ModuleType, name: str = name) -> None:
            import_module(f'.{name}', __name__).repair(module)

        when_imported(faulty, apply)
