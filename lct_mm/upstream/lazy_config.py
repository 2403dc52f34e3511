"""Tells mmengine's two kinds of config file apart."""

from pathlib import Path

from mmengine import Config


def is_pure_python(path: str | Path) -> bool:
    """Return whether a config file is in mmengine's pure Python style.

    Such a config imports its types, and inherits through ``with read_base():``.
    """
    return Config._is_lazy_import(str(path))
