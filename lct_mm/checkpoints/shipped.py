"""Finds the weights that come with the package."""

from pathlib import Path

from ..common.backbone_names import SHIPPED_WEIGHTS
from ..common.errors import InputError


def weights(name: str) -> str:
    """The path of shipped weights, such as ``'lct_base'`` or ``'ssdlite_lct_tiny'``."""
    if name not in SHIPPED_WEIGHTS:
        raise InputError(
            f'No weights are called {name!r}. Give one of {", ".join(SHIPPED_WEIGHTS)}.'
        )
    return str(Path(__file__).resolve().with_name('weights') / f'{name}.safetensors')
