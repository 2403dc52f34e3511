"""Finds the shipped configs, in an installed wheel or a checkout."""

from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path

from ..common.errors import InputError
from ..upstream import LIBRARIES


def shipped_folder() -> Path:
    """The folder that holds ``configs`` and ``model-index.yml``."""
    package = Path(__file__).resolve().parents[1]
    return package / '.mim' if (package / '.mim' / 'configs').is_dir() else package.parent


def shipped_configs() -> dict[str, Path]:
    """Every complete config, by bare name."""
    folder = shipped_folder() / 'configs'
    return {
        path.stem: path
        for path in sorted(folder.rglob('*.py'))
        if '_base_' not in path.relative_to(folder).parts
    }


def library_configs() -> dict[str, Path]:
    """The folder of each installed library's own configs."""
    specs = {library: find_spec(library) for library in LIBRARIES}
    return {
        library: Path(spec.origin).resolve().parent / '.mim' / 'configs'
        for library, spec in specs.items()
        if spec and spec.origin
    }


def config(name: str) -> str:
    """The path of a shipped config, such as ``'ssdlite_lct_tiny_coco'``, or of ``library::path``.

    A config in any folder inherits from it with ``_base_ = __import__('lct_mm').config(name)``.
    mmengine evaluates that line on its own, so an ``import`` statement above it would not help.
    """
    library, _, inside = name.partition('::')
    if inside:
        folder = library_configs().get(library)
        if not (folder and (folder / inside).is_file()):
            where = folder or f'a library: {", ".join(LIBRARIES)}'
            raise InputError(f'There is no config file {name}. Give one from {where}.')
        return str(folder / inside)
    configs = shipped_configs()
    path = configs.get(name.removesuffix('.py'))
    if path is None:
        nearest = ', '.join(get_close_matches(name, configs, cutoff=0))
        raise InputError(
            f'There is no config {name!r}. The nearest in {shipped_folder() / "configs"}: '
            f'{nearest}.'
        )
    return str(path)
