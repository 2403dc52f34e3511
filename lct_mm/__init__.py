"""LcT and focus-group backbones. Importing this registers them in each OpenMMLab library."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import registration
from .checkpoints.shipped import weights
from .common.errors import InputError
from .configuration.shipped import config

if TYPE_CHECKING:
    from .adapt.backbone.swap import adapt_config
    from .apis.export import export
    from .apis.load import load
    from .apis.predict import predict
    from .apis.strip import strip_checkpoint
    from .apis.test import test
    from .apis.train import train
    from .engine.runner import LcTRunner
    from .engine.schedulers import LcTWarmCosineLR
    from .inference.predictor import Predictor
    from .inference.results import Result
    from .models import FocusGroupAttention, FocusLcT, FocusSwin, LcT

__version__ = '0.4.0'
__all__ = [
    'FocusGroupAttention',
    'FocusLcT',
    'FocusSwin',
    'InputError',
    'LcT',
    'LcTRunner',
    'LcTWarmCosineLR',
    'Predictor',
    'Result',
    'adapt_config',
    'config',
    'export',
    'load',
    'predict',
    'strip_checkpoint',
    'test',
    'train',
    'weights',
]

#: The module of each name that needs PyTorch, and so is imported on first use.
_MODULES = {
    'FocusGroupAttention': '.models',
    'FocusLcT': '.models',
    'FocusSwin': '.models',
    'LcT': '.models',
    'LcTRunner': '.engine.runner',
    'LcTWarmCosineLR': '.engine.schedulers',
    'export': '.apis.export',
    'load': '.apis.load',
    'predict': '.apis.predict',
    'test': '.apis.test',
    'train': '.apis.train',
    'Predictor': '.inference.predictor',
    'Result': '.inference.results',
    'adapt_config': '.adapt.backbone.swap',
    'strip_checkpoint': '.apis.strip',
}


def __getattr__(name: str) -> Any:
    """Import a public name that needs PyTorch, when it is used."""
    if name not in _MODULES:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


registration.install()
