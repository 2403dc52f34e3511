"""The backbones and necks. They know no task, and are registered in every installed library."""

from importlib import import_module

from ..upstream import installed
from .lct import LcT
from .neck import LcTPoolingNeck

__all__ = ['LcT', 'LcTPoolingNeck']

for _library in filter(installed, ('mmpretrain', 'mmdet', 'mmseg')):
    for _model in (LcT, LcTPoolingNeck):
        import_module(f'{_library}.registry').MODELS.register_module(module=_model)
