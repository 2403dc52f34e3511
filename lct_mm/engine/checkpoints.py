"""Which checkpoints a run keeps, and which one it resumes from.

The folder is the only record. mmengine remembers absolute paths instead, and so would read and
delete the original's files from a copied work directory.
"""

import math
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

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        if self.args:  # mmengine would fail on them only at the first save
            raise InputError(
                f'The checkpoint hook has no option {", ".join(self.args)}. Remove it.'
            )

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
        runner.message_hub.pop_info('keep_ckpt_ids')  # or mmengine would prune by it now
        if is_main_process():
            remove_partial_files(self.folder(runner))
        super().before_train(runner)
        self.best_ckpt_path = None
        self.best_ckpt_path_dict: dict[str, str] = {}  # what `published_keys` publishes

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict) -> None:
        path = Path(self.out_dir, self.filename_tmpl.format(step))
        self.last_ckpt = str(path)
        if not is_main_process():
            return
        state = dict(
            save_optimizer=self.save_optimizer, save_param_scheduler=self.save_param_scheduler
        )
        runner.save_checkpoint(self.out_dir, path.name, meta=meta, **state)
        with written_whole(Path(runner.work_dir, 'last_checkpoint')) as pointer:
            pointer.write_text(str(path), 'utf-8')  # for the libraries' own tools
        if self.max_keep_ckpts > 0:
            so_far = [each for at, each in self.saved(path.parent).items() if at <= step]
            for old in so_far[: -self.max_keep_ckpts]:
                old.unlink()

    def _save_best_checkpoint(self, runner: Runner, metrics: dict[str, float]) -> None:
        if not self.save_best:
            return
        if 'auto' in self.key_indicators:
            self._init_rule(self.rules, [next(iter(metrics))])
        for key in self.key_indicators:
            if key not in metrics:
                raise InputError(
                    f'save_best names {key}, but the metrics are {", ".join(metrics)}. '
                    'Set default_hooks.checkpoint.save_best to one of them, and --resume.'
                )
            if is_main_process() and not math.isnan(metrics[key]):
                self._keep_if_best(runner, key, metrics[key])

    def _keep_if_best(self, runner: Runner, key: str, score: float) -> None:
        prefix = f'best_{key}_'.replace('/', '_')
        rivals = list(self.saved(Path(self.out_dir), re.escape(prefix)).values())
        for rival in rivals:
            if checkpoint := _read_if_whole(runner, rival):
                theirs = checkpoint['message_hub']['log_scalars'][f'val/{key}'].current()
                if not self.is_better_than[key](score, theirs):
                    self.best_ckpt_path_dict[key] = str(rival)
                    return
        step = runner.epoch if self.by_epoch else runner.iter
        path = Path(self.out_dir, prefix + self.filename_tmpl.format(step))
        meta = dict(epoch=runner.epoch, iter=runner.iter)
        runner.save_checkpoint(
            self.out_dir, path.name, meta=meta, save_optimizer=False, save_param_scheduler=False
        )
        runner.logger.info(f'The best {key} so far, {score:.4f}, is saved as {path.name}.')
        self.best_ckpt_path_dict[key] = str(path)
        for rival in set(rivals) - {path}:
            rival.unlink()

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
