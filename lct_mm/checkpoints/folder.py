"""Finds a run's newest and best checkpoints.

They are found by listing the folder. mmengine records their absolute paths instead, so in a copied
work directory it would read and delete the files of the original.
"""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.logging import print_log

from ..common.errors import InputError
from .io import DamagedCheckpointError, read_checkpoint
from .metadata import read_metadata

#: A regular expression for the start of the name of a checkpoint that is best by some metric.
ANY_BEST_PREFIX = 'best_.+_'


@dataclass(frozen=True)
class CheckpointFolder:
    """The folder in which a run saves its checkpoints.

    A step is an epoch or an iteration, whichever the checkpoint hook counts.
    """

    path: Path
    #: The file name with a placeholder for the step, such as ``'epoch_{}.pth'``.
    template: str

    @classmethod
    def from_hook_settings(
        cls, work_dir: str | Path, out_dir: str | Path | None, template: str
    ) -> 'CheckpointFolder':
        """Return the folder of a checkpoint hook with this ``out_dir`` and ``filename_tmpl``."""
        if '://' in str(out_dir):
            raise InputError(f'Checkpoints need a local folder, so out_dir={out_dir} must go.')
        if not re.fullmatch(r'[^{}]*\{[^{}]*\}[^{}/\\]*', template):
            raise InputError(
                f'filename_tmpl={template!r} must have one place for the step in its file name, '
                "as 'epoch_{}.pth' has."
            )
        if out_dir is None or str(out_dir) == str(work_dir):
            folder = Path(work_dir)
        else:
            folder = Path(str(out_dir), Path(work_dir).name)
        return cls((folder / template).parent, Path(template).name)

    @classmethod
    def from_config(cls, cfg: Mapping, work_dir: str | Path) -> 'CheckpointFolder':
        """Return the folder in which a config's checkpoint hook saves under ``work_dir``."""
        hook = (cfg.get('default_hooks') or {}).get('checkpoint') or {}
        default_template = 'epoch_{}.pth' if hook.get('by_epoch', True) else 'iter_{}.pth'
        return cls.from_hook_settings(
            work_dir, hook.get('out_dir'), hook.get('filename_tmpl') or default_template
        )

    def file(self, step: int, best_by: str | None = None) -> Path:
        """Return the path of a step's periodic checkpoint, or of its best one by ``best_by``."""
        return self.path / (_best_prefix(best_by) + self.template.format(step))

    def saved(self, best_by: str | None = None) -> dict[int, Path]:
        """Return the paths of the periodic checkpoints, keyed by step, oldest first.

        If ``best_by`` names a metric, return those that were saved as the best by that metric.
        """
        return self._files_by_step(re.escape(_best_prefix(best_by)))

    def all_bests(self) -> list[Path]:
        """Return the checkpoints that are best by any metric."""
        return sorted(self.path.glob('best_*' + re.sub(r'\{.*?\}', '*', self.template)))

    def is_empty(self) -> bool:
        """Return True if the folder holds no periodic and no best checkpoint."""
        return not self._files_by_step(f'(?:{ANY_BEST_PREFIX})?')

    def newest(self) -> Path | None:
        """Return the newest undamaged periodic checkpoint, or None if none was saved.

        Raises an error if there are periodic checkpoints and all of them are damaged.
        """
        paths = list(self.saved().values())
        newest = _last_undamaged(paths)
        if paths and newest is None:
            raise InputError(
                f'Every checkpoint in {self.path} is damaged. Restore one, or start again in '
                'another --work-dir.'
            )
        return newest

    def checkpoint_to_resume(
        self, resume: bool | str, given: str | Path | None
    ) -> str | Path | None:
        """Return the checkpoint to resume from, or None to start a new run.

        Raises an error if the run would overwrite another run's checkpoints in this folder.

        Args:
            resume: Whether the user has asked to resume.
            given: The checkpoint that the user has named. By default the newest is used.
        """
        has_checkpoints = not self.is_empty()
        if not resume:
            if has_checkpoints:
                raise InputError(
                    f'{self.path} holds the checkpoints of an earlier run. '
                    'Continue it with --resume, or choose another --work-dir.'
                )
            return None
        newest = self.newest()
        if given and has_checkpoints and not _is_same_file(given, newest):
            raise InputError(
                f'Resuming from {given} would overwrite the checkpoints in {self.path}. '
                'Use --resume alone, or choose another --work-dir.'
            )
        return given or newest

    def best(self, metric: str) -> Path | None:
        """Return the best checkpoint by ``metric``, or else by any metric, or else the newest."""
        candidates = self.saved(metric) or self._files_by_step(ANY_BEST_PREFIX)
        return _last_undamaged(list(candidates.values())) or self.newest()

    def final(self) -> Path | None:
        """Return the last periodic checkpoint if it is undamaged and the run has finished."""
        paths = list(self.saved().values())
        if not paths:
            return None
        checkpoint = read_if_undamaged(paths[-1])
        if checkpoint and read_metadata(checkpoint, str(paths[-1])).get('finished'):
            return paths[-1]
        return None

    def _files_by_step(self, prefix_pattern: str) -> dict[int, Path]:
        """Return the checkpoints whose name has this regex before the template, oldest first."""
        before, after = map(re.escape, re.split(r'\{.*?\}', self.template))
        name_pattern = re.compile(rf'{prefix_pattern}{before} *(\d+){after}')
        found = []
        for path in self.path.glob('*'):
            if match := name_pattern.fullmatch(path.name):
                found.append((int(match[1]), path))
        return dict(sorted(found))


def read_if_undamaged(path: Path) -> dict[str, Any] | None:
    """Read a checkpoint. If it is damaged, log a warning and return None."""
    try:
        return read_checkpoint(path)
    except DamagedCheckpointError:
        print_log(f'Passing over {path}, which is damaged.', 'current', logging.WARNING)
        return None


def _last_undamaged(paths: list[Path]) -> Path | None:
    """Return the last of the paths whose checkpoint can be read, or None."""
    return next(filter(read_if_undamaged, reversed(paths)), None)


def _is_same_file(source: str | Path, path: Path | None) -> bool:
    """Return True if ``source``, which may be a URL or missing, is the file at ``path``."""
    return path is not None and Path(source).exists() and path.samefile(source)


def _best_prefix(best_by: str | None) -> str:
    """Return the file name prefix of the best checkpoint by a metric, or '' without a metric."""
    return f'best_{best_by}_'.replace('/', '_') if best_by else ''
