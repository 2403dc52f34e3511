"""Past its limit of variants, ``torch.compile`` runs a function uncompiled."""

import sys
from importlib import import_module


def lift_recompile_limit() -> None:
    import_module('torch._dynamo').config.cache_size_limit = sys.maxsize
