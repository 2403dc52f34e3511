"""The backbones. They know no task, and are registered in every library that is installed."""

from importlib import import_module

from ..upstream import installed
from .lct import LcT

__all__ = ['LcT']

for _library in filter(installed, ('mmpretrain', 'mmdet', 'mmseg')):
    import_module(f'{_library}.registry').MODELS.register_module(module=LcT)
