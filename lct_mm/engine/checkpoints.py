"""Which checkpoints a run keeps, and which one it resumes from.

The folder is the only record. mmengine remembers absolute paths instead, and so would read and
delete the original's files from a copied work directory.
"""

import re
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner

from ..errors import InputError
from ..files import remove_partial_files, written_whole
from ..models.weights import DamagedCheckpointError, read_checkpoint


class LcTCheckpointHook(CheckpointHook):
    """mmengine's hook, with its arguments and file names, pruning only after it has written."""

    best_ckpt_path: str | None
    best_ckpt_path_dict: dict[str, str | None]

    def folder(self, runner: Runner) -> Path:
        """Where the checkpoints go. To be asked before training starts."""
        if self.out_dir in (None, runner.work_dir):
            return Path(runner.work_dir)
        if '://' in str(self.out_dir):
            raise InputError(f'Checkpoints need a local folder, so out_dir={self.out_dir} must go.')
        return Path(self.out_dir, Path(runner.work_dir).name)

    def saved(self, folder: Path, prefix: str = '') -> dict[int, Path]:
        """The checkpoints whose names start with the regex ``prefix``, by step, oldest first."""
        before, after = map(re.escape, re.split(r'\{.*?\}', self.filename_tmpl))
        name = re.compile(rf'{prefix}{before}(\d+){after}')
        steps = {int(m[1]): path for path in folder.glob('*') if (m := name.fullmatch(path.name))}
        return dict(sorted(steps.items()))

    def starting_point(self, runner: Runner, resume: bool | str, given: Path | None) -> Path | None:
        """The checkpoint to resume from, if any. Refuses a start that would overwrite one."""
        folder = self.folder(runner)
        used = bool(self.saved(folder, '(?:best_.+_)?'))
        if not resume:
            if used:
                raise InputError(
                    f'{folder} holds the checkpoints of an earlier run. '
                    'Continue it with --resume, or choose another --work-dir.'
                )
            return None
        newest = self._newest_whole(runner, folder)
        if given and used and not (newest and given.exists() and given.samefile(newest)):
            raise InputError(
                f'Resuming from {given} would overwrite the checkpoints in {folder}. '
                'Use --resume alone, or choose another --work-dir.'
            )
        return given or newest

    def before_train(self, runner: Runner) -> None:
        hub = runner.message_hub
        for key in [key for key in hub.runtime_info if key.startswith(('best_', 'keep_ckpt_ids'))]:
            hub.pop_info(key)
        for path in self.saved(self.folder(runner), 'best_.+_').values():
            if checkpoint := _read_if_whole(runner, path):
                info = checkpoint.get('message_hub', {}).get('runtime_info', {})
                hub.update_info_dict({k: v for k, v in info.items() if k.startswith('best_score')})
        if is_main_process():
            remove_partial_files(self.folder(runner))
        super().before_train(runner)

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict) -> None:
        path = Path(self.out_dir, self.filename_tmpl.format(step))
        if self.last_ckpt == str(path):
            return  # mmengine rewrites it to record a new best score, which we read elsewhere
        self.last_ckpt: str | None = str(path)
        runner.save_checkpoint(
            self.out_dir,
            path.name,
            save_optimizer=self.save_optimizer,
            save_param_scheduler=self.save_param_scheduler,
            meta=meta,
            by_epoch=self.by_epoch,
        )
        if not is_main_process():
            return
        with written_whole(Path(runner.work_dir, 'last_checkpoint')) as pointer:
            pointer.write_text(str(path), 'utf-8')  # for the libraries' own tools
        if self.max_keep_ckpts > 0:
            so_far = [each for at, each in self.saved(path.parent).items() if at <= step]
            for old in so_far[: -self.max_keep_ckpts]:
                old.unlink()

    def _save_best_checkpoint(self, runner: Runner, metrics: dict[str, float]) -> None:
        if not self.save_best:
            return
        if unknown := [key for key in self.key_indicators if key not in (*metrics, 'auto')]:
            raise InputError(
                f'save_best names {unknown[0]}, but the metrics are {", ".join(metrics)}. '
                'Set default_hooks.checkpoint.save_best to one of them, and --resume.'
            )
        # Knowing no earlier best, mmengine deletes none before it writes the new one.
        self.best_ckpt_path, self.best_ckpt_path_dict = None, dict.fromkeys(self.key_indicators)
        super()._save_best_checkpoint(runner, metrics)
        for key in self.key_indicators:
            prefix = re.escape(f'best_{key}_'.replace('/', '_'))
            files = list(self.saved(Path(self.out_dir), prefix).values())
            new = self.best_ckpt_path or self.best_ckpt_path_dict.get(key)
            if new and is_main_process():
                for old in files:
                    if old.name != Path(new).name:
                        old.unlink()

    def _newest_whole(self, runner: Runner, folder: Path) -> Path | None:
        paths = list(self.saved(folder).values())
        newest = next((path for path in reversed(paths) if _read_if_whole(runner, path)), None)
        if paths and newest is None:
            raise InputError(
                f'Every checkpoint in {folder} is damaged. Restore one, or start again in '
                'another --work-dir.'
            )
        return newest


def _read_if_whole(runner: Runner, path: Path) -> dict[str, Any] | None:
    try:
        return read_checkpoint(path)
    except DamagedCheckpointError:
        runner.logger.warning(f'Passing over {path}, which is damaged.')
        return None
