"""Finds a run's newest and best checkpoints.

The folder is the only record. mmengine remembers absolute paths instead, and so would read and
delete the original's files from a copied work directory.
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

ANY_BEST = 'best_.+_'


@dataclass(frozen=True)
class CheckpointFolder:
    path: Path
    #: The file name, with a place for the epoch or iteration.
    template: str

    @classmethod
    def of_run(
        cls, work_dir: str | Path, out_dir: str | Path | None, template: str
    ) -> 'CheckpointFolder':
        """Where a checkpoint hook with this ``out_dir`` and ``filename_tmpl`` saves."""
        if '://' in str(out_dir):
            raise InputError(f'Checkpoints need a local folder, so out_dir={out_dir} must go.')
        if not re.fullmatch(r'[^{}]*\{[^{}]*\}[^{}/\\]*', template):
            raise InputError(
                f'filename_tmpl={template!r} must have one place for the step in its file name, '
                "as 'epoch_{}.pth' has."
            )
        inside = out_dir is None or str(out_dir) == str(work_dir)
        folder = Path(work_dir) if inside else Path(str(out_dir), Path(work_dir).name)
        return cls((folder / template).parent, Path(template).name)

    @classmethod
    def from_config(cls, cfg: Mapping, work_dir: str | Path) -> 'CheckpointFolder':
        hook = (cfg.get('default_hooks') or {}).get('checkpoint') or {}
        usual = 'epoch_{}.pth' if hook.get('by_epoch', True) else 'iter_{}.pth'
        return cls.of_run(work_dir, hook.get('out_dir'), hook.get('filename_tmpl') or usual)

    def file(self, step: int, best_by: str | None = None) -> Path:
        return self.path / (_prefix(best_by) + self.template.format(step))

    def saved(self, best_by: str | None = None) -> dict[int, Path]:
        """The periodic checkpoints, or those that are best by a metric, by step, oldest first."""
        return self._matching(re.escape(_prefix(best_by)))

    def all_bests(self) -> list[Path]:
        """Return the checkpoints that are best by any metric."""
        return sorted(self.path.glob('best_*' + re.sub(r'\{.*?\}', '*', self.template)))

    def is_empty(self) -> bool:
        return not self._matching(f'(?:{ANY_BEST})?')

    def newest(self) -> Path | None:
        """The newest periodic checkpoint that is whole."""
        paths = list(self.saved().values())
        newest = _last_whole(paths)
        if paths and newest is None:
            raise InputError(
                f'Every checkpoint in {self.path} is damaged. Restore one, or start again in '
                'another --work-dir.'
            )
        return newest

    def starting_point(self, resume: bool | str, given: str | Path | None) -> str | Path | None:
        """The checkpoint to resume from, if any. Refuses a start that would overwrite one."""
        used = not self.is_empty()
        if not resume:
            if used:
                raise InputError(
                    f'{self.path} holds the checkpoints of an earlier run. '
                    'Continue it with --resume, or choose another --work-dir.'
                )
            return None
        newest = self.newest()
        if given and used and not (newest and Path(given).exists() and newest.samefile(given)):
            raise InputError(
                f'Resuming from {given} would overwrite the checkpoints in {self.path}. '
                'Use --resume alone, or choose another --work-dir.'
            )
        return given or newest

    def best(self, metric: str) -> Path | None:
        """The best checkpoint by ``metric``, or else by any, or else the newest."""
        candidates = self.saved(metric) or self._matching(ANY_BEST)
        return _last_whole(list(candidates.values())) or self.newest()

    def final(self) -> Path | None:
        """The last checkpoint, if the run has reached its end."""
        path = next(reversed(self.saved().values()), None)
        checkpoint = path and read_if_whole(path)
        return path if checkpoint and read_metadata(checkpoint, str(path)).get('finished') else None

    def _matching(self, prefix: str) -> dict[int, Path]:
        before, after = map(re.escape, re.split(r'\{.*?\}', self.template))
        name = re.compile(rf'{prefix}{before} *(\d+){after}')
        files = self.path.glob('*')
        return dict(sorted((int(m[1]), path) for path in files if (m := name.fullmatch(path.name))))


def read_if_whole(path: Path) -> dict[str, Any] | None:
    try:
        return read_checkpoint(path)
    except DamagedCheckpointError:
        print_log(f'Passing over {path}, which is damaged.', 'current', logging.WARNING)
        return None


def _last_whole(paths: list[Path]) -> Path | None:
    return next(filter(read_if_whole, reversed(paths)), None)


def _prefix(best_by: str | None) -> str:
    return f'best_{best_by}_'.replace('/', '_') if best_by else ''
