"""LcT and focus-group backbones. Importing this registers them in each OpenMMLab library."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import registration
from .configuration.shipped import config
from .errors import InputError
from .process import limit_spinning

if TYPE_CHECKING:
    from .adapt.backbone.swap import adapt_config
    from .apis.strip import strip_checkpoint
    from .engine.runner import LcTRunner
    from .engine.schedulers import LcTWarmCosineLR
    from .models import FocusGroupAttention, FocusLcT, FocusSwin, LcT

__version__ = '0.2.0'
__all__ = [
    'FocusGroupAttention',
    'FocusLcT',
    'FocusSwin',
    'InputError',
    'LcT',
    'LcTRunner',
    'LcTWarmCosineLR',
    'adapt_config',
    'config',
    'strip_checkpoint',
]

#: The module of each name that needs PyTorch, and so is imported on first use.
_MODULES = {
    **dict.fromkeys(('FocusGroupAttention', 'FocusLcT', 'FocusSwin', 'LcT'), '.models'),
    'LcTRunner': '.engine.runner',
    'LcTWarmCosineLR': '.engine.schedulers',
    'adapt_config': '.adapt.backbone.swap',
    'strip_checkpoint': '.apis.strip',
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


limit_spinning()
registration.install()
