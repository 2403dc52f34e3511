"""Saves and finds the resolved config in a run's work directory."""

from pathlib import Path
from typing import Any

from mmengine import Config

from ..checkpoints.folder import CheckpointFolder
from ..common.errors import InputError
from ..common.files import atomic_write
from .literals import assignment
from .origins import SAVED_HEADER
from .reading import read_config
from .stated_settings import LIBRARY_SETTINGS


class LiteralConfig(Config):
    """A config that formats itself without yapf, which takes half a second at every checkpoint."""

    @property
    def pretty_text(self) -> str:
        return _as_text(self.to_dict())


def save_config(cfg: Config, folder: Path, hardware: str) -> None:
    """Save a run's resolved config in its work directory, so that the run can be repeated.

    The file is named as the source config. If a file of the user's has that name, ``_resolved`` is
    appended.

    Args:
        cfg: The run's config.
        folder: The work directory.
        hardware: The phrase that completes the header's line "It trained ...".
    """
    path = folder / f'{Path(cfg.filename or "config").stem}.py'
    while path.exists() and not _is_saved_config(path):
        path = path.with_stem(f'{path.stem}_resolved')
    settings = {**LIBRARY_SETTINGS, **cfg.to_dict(), 'resume': False}
    settings.pop('device', None)  # The run may be resumed on another device.
    if cfg.get('resume') is True:
        settings['load_from'] = None
    with atomic_write(path) as partial:
        partial.write_text(
            f'{SAVED_HEADER}\n# It trained {hardware}.\n{_as_text(settings)}', 'utf-8'
        )


def find_saved_config(folder: Path) -> Path | None:
    """Return the path of the newest config that a run has saved in ``folder``, or None.

    A run saves its config with its first checkpoint, so there is none before that.
    """
    saved = filter(_is_saved_config, folder.glob('*.py'))
    return max(saved, key=lambda path: path.stat().st_mtime_ns, default=None)


def read_work_dir(folder: Path) -> tuple[Config, CheckpointFolder]:
    """Return a run's config and checkpoint folder, also if its work directory has been moved."""
    if not (path := find_saved_config(folder)):
        raise InputError(
            f'{folder} is no work directory: it holds no config that a run has saved. '
            'Give the folder that `lct-mm train` wrote to, or a checkpoint.'
        )
    cfg = read_config(path)
    cfg.work_dir = str(folder)
    return cfg, CheckpointFolder.from_config(cfg, folder)


def _as_text(settings: dict[str, Any]) -> str:
    """Return the settings as Python assignments, sorted by name."""
    return ''.join(f'{assignment(name, settings[name])}\n' for name in sorted(settings))


def _is_saved_config(path: Path) -> bool:
    """Return True for a file that starts with the header that a run writes."""
    return path.is_file() and path.read_bytes().startswith(SAVED_HEADER.encode())
