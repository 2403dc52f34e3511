"""The backbones and necks. They know no task, and are registered in every installed library."""

from importlib import import_module

from ..upstream import LIBRARIES, installed
from .focus_lct import FocusLcT
from .focus_swin import FocusSwin
from .layers.focus import FocusGroupAttention
from .lct import LcT
from .neck import LcTPoolingNeck

__all__ = ['FocusGroupAttention', 'FocusLcT', 'FocusSwin', 'LcT', 'LcTPoolingNeck']

for _library in filter(installed, LIBRARIES):
    for _model in (LcT, FocusLcT, FocusSwin, LcTPoolingNeck):
        import_module(f'{_library}.registry').MODELS.register_module(module=_model)
