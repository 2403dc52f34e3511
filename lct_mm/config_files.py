"""Finds the shipped configs, in an installed wheel or a checkout."""

from pathlib import Path

from .errors import InputError


def shipped_configs() -> dict[str, Path]:
    """Every complete config, by bare name."""
    package = Path(__file__).resolve().parent
    packaged = package / '.mim' / 'configs'
    folder = packaged if packaged.is_dir() else package.parent / 'configs'
    return {
        path.stem: path
        for path in sorted(folder.rglob('*.py'))
        if '_base_' not in path.relative_to(folder).parts
    }


def config(name: str) -> str:
    """The path of a shipped config, such as ``'ssdlite_lct_tiny_coco'``.

    A config in any folder inherits from it with ``_base_ = __import__('lct_mm').config(name)``.
    mmengine evaluates that line on its own, so an ``import`` statement above it would not help.
    """
    configs = shipped_configs()
    path = configs.get(name.removesuffix('.py'))
    if path is None:
        raise InputError(f'There is no config {name!r}. The shipped ones: {", ".join(configs)}.')
    return str(path)
