"""Every workaround for a bug in another library, and every use of its private API.

Each module deals with one such bug or API.
"""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from . import opencv
from .import_hooks import when_imported

LIBRARIES = ('mmpretrain', 'mmdet', 'mmseg')

#: Maps each repair module in this package to the library module after whose import it is applied. A
#: repair does nothing if the installed version does not have the bug.
REPAIRS = {
    'mmcv_ops': 'mmcv',
    'safe_load': 'mmengine.runner.checkpoint',
    'multimodal': 'mmpretrain.utils.dependency',
    'ssd_head': 'mmdet.models.dense_heads.ssd_head',
}


def installed(library: str) -> bool:
    """Return whether a top-level package can be imported, without importing it."""
    return find_spec(library) is not None


def repair() -> None:
    """Check that OpenCV loads, and have each of ``REPAIRS`` run once its library is imported."""
    opencv.check()
    for name, library_module in REPAIRS.items():

        def apply(module: ModuleType, name: str = name) -> None:
            import_module(f'.{name}', __name__).repair(module)

        when_imported(library_module, apply)
