"""The resolved config that a run saves in its work directory."""

from pathlib import Path
from typing import Any

from mmengine import Config

from ..checkpoints.folder import CheckpointFolder
from ..common.errors import InputError
from ..common.files import atomic_write
from .literals import assignment
from .origins import SAVED_HEADER
from .reading import read_config
from .stated_settings import AS_WRITTEN


class LiteralConfig(Config):
    """Writes itself without yapf, which takes mmengine half a second at every checkpoint."""

    @property
    def pretty_text(self) -> str:
        return _as_text(self.to_dict())


def save_config(cfg: Config, folder: Path, hardware: str) -> None:
    """Save a run's config under its source's name, unless a file of the user's has that name."""
    path = folder / f'{Path(cfg.filename or "config").stem}.py'
    while path.exists() and not _is_saved_config(path):
        path = path.with_stem(f'{path.stem}_resolved')
    settings = {**AS_WRITTEN, **cfg.to_dict(), 'resume': False}
    settings.pop('device', None)  # the run may go on elsewhere
    if cfg.get('resume') is True:
        settings['load_from'] = None
    with atomic_write(path) as partial:
        partial.write_text(
            f'{SAVED_HEADER}\n# It trained {hardware}.\n{_as_text(settings)}', 'utf-8'
        )


def find_saved_config(folder: Path) -> Path | None:
    """The config of the run in ``folder``, if one has saved a checkpoint there."""
    saved = filter(_is_saved_config, folder.glob('*.py'))
    return max(saved, key=lambda path: path.stat().st_mtime_ns, default=None)


def read_work_dir(folder: Path) -> tuple[Config, CheckpointFolder]:
    """A run's config and checkpoints, wherever its work directory is now."""
    if not (path := find_saved_config(folder)):
        raise InputError(
            f'{folder} is no work directory: it holds no config that a run has saved. '
            'Give the folder that `lct-mm train` wrote to, or a checkpoint.'
        )
    cfg = read_config(path)
    cfg.work_dir = str(folder)
    return cfg, CheckpointFolder.from_config(cfg, folder)


def _as_text(settings: dict[str, Any]) -> str:
    return ''.join(f'{assignment(name, settings[name])}\n' for name in sorted(settings))


def _is_saved_config(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(SAVED_HEADER.encode())
