"""LcT and focus-group backbones. Importing this registers them in each OpenMMLab library."""

from . import upstream

upstream.repair()  # before anything imports mmdet's or mmseg's models

from . import datasets
from .adapt.swap import adapt_config
from .config_files import config, register_classifiers
from .engine.runner import LcTRunner
from .engine.warm_cosine import LcTWarmCosineLR
from .errors import InputError
from .models import FocusGroupAttention, FocusLcT, FocusSwin, LcT
from .models.weights import strip_checkpoint

if upstream.installed('mmpretrain'):
    register_classifiers()

__version__ = '0.1.0'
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
    'datasets',
    'strip_checkpoint',
]
