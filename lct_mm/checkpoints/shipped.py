"""Finds the weights that come with the package."""

from pathlib import Path

from ..common.backbone_names import SHIPPED_WEIGHTS
from ..common.errors import InputError


def weights(name: str) -> str:
    """Return the path of a weights file that is shipped with the package.

    Args:
        name: ``'lct_tiny'``, ``'lct_small'`` or ``'lct_base'`` for an ImageNet classifier, or
            ``'ssdlite_lct_tiny'`` for the COCO detector.

    Returns:
        The absolute path of a ``.safetensors`` file. Nothing is downloaded.

    Raises:
        InputError: If no shipped weights have that name.

    Example:
        >>> init_cfg = dict(type='Pretrained', checkpoint=lct_mm.weights('lct_base'))
    """
    if name not in SHIPPED_WEIGHTS:
        raise InputError(
            f'No weights are called {name!r}. Give one of {", ".join(SHIPPED_WEIGHTS)}.'
        )
    return str(Path(__file__).resolve().with_name('weights') / f'{name}.safetensors')
