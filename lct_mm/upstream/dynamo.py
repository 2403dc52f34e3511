"""Parts of ``torch.compile`` that are private in some supported versions of PyTorch."""

import sys
from importlib import import_module

import torch


def lift_recompile_limit() -> None:
    """Remove the limit on a function's recompilations, past which it would run uncompiled."""
    import_module('torch._dynamo').config.cache_size_limit = sys.maxsize


is_compiling = getattr(torch.compiler, 'is_compiling', None) or torch._utils.is_compiling
