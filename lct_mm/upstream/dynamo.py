"""What ``torch.compile`` offers only in private, on some of the versions that we support."""

import sys
from importlib import import_module

import torch


def lift_recompile_limit() -> None:
    """Past its limit of variants, a function would run uncompiled."""
    import_module('torch._dynamo').config.cache_size_limit = sys.maxsize


is_compiling = getattr(torch.compiler, 'is_compiling', None) or torch._utils.is_compiling
