"""LcT and focus-group backbones. Importing this registers them in each OpenMMLab library."""

from . import upstream

upstream.repair()  # before anything imports mmdet's or mmseg's models

from . import datasets  # noqa: E402
from .adapt.swap import adapt_config  # noqa: E402
from .config_files import config  # noqa: E402
from .engine.runner import LcTRunner  # noqa: E402
from .engine.warm_cosine import LcTWarmCosineLR  # noqa: E402
from .errors import InputError  # noqa: E402
from .models import FocusGroupAttention, FocusLcT, FocusSwin, LcT  # noqa: E402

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
]
