"""Finds the shipped configs, in an installed wheel or a checkout."""

from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path

from ..common.errors import InputError
from ..upstream import LIBRARIES


def shipped_folder() -> Path:
    """Return the folder that holds ``configs`` and ``model-index.yml``."""
    package = Path(__file__).resolve().parents[1]
    return package / '.mim' if (package / '.mim' / 'configs').is_dir() else package.parent


def shipped_configs() -> dict[str, Path]:
    """Return the path of each shipped config outside ``_base_``, keyed by its name."""
    folder = shipped_folder() / 'configs'
    return {
        path.stem: path
        for path in sorted(folder.rglob('*.py'))
        if '_base_' not in path.relative_to(folder).parts
    }


def library_configs() -> dict[str, Path]:
    """Return the folder of each installed library's own configs, keyed by the library's name."""
    specs = {library: find_spec(library) for library in LIBRARIES}
    return {
        library: Path(spec.origin).resolve().parent / '.mim' / 'configs'
        for library, spec in specs.items()
        if spec and spec.origin
    }


def config(name: str) -> str:
    """Return the path of a shipped config, or of a config from an installed OpenMMLab library.

    Args:
        name: A shipped config's name, with or without ``.py``, such as
            ``'ssdlite_lct_tiny_coco'``. It may also be ``library::path``, such as
            ``'mmdet::retinanet/retinanet_r50_fpn_1x_coco.py'``.

    Returns:
        The absolute path of the file.

    Raises:
        InputError: If there is no such config. For a shipped name, the message lists the nearest.

    Example:
        A config in any folder inherits from a shipped one with this line::

            _base_ = __import__('lct_mm').config('ssdlite_lct_tiny_coco')

        mmengine evaluates that line on its own, so an ``import`` statement above it would not help.
    """
    library, _, relative_path = name.partition('::')
    if relative_path:
        folder = library_configs().get(library)
        if not (folder and (folder / relative_path).is_file()):
            where = folder or f'a library: {", ".join(LIBRARIES)}'
            raise InputError(f'There is no config file {name}. Give one from {where}.')
        return str(folder / relative_path)
    configs = shipped_configs()
    path = configs.get(name.removesuffix('.py'))
    if path is None:
        nearest = ', '.join(get_close_matches(name, configs, cutoff=0))
        raise InputError(
            f'There is no config {name!r}. The nearest in {shipped_folder() / "configs"}: '
            f'{nearest}.'
        )
    return str(path)
