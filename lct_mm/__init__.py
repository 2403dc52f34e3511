"""LcT backbones for OpenMMLab. Importing this package registers them in each installed library."""

from . import upstream

upstream.repair()  # before anything imports mmdet's or mmseg's models

from . import datasets  # noqa: E402
from .config_files import config  # noqa: E402
from .engine.runner import LcTRunner  # noqa: E402
from .errors import InputError  # noqa: E402
from .models import LcT  # noqa: E402

__version__ = '0.1.0'
__all__ = ['InputError', 'LcT', 'LcTRunner', 'config', 'datasets']
