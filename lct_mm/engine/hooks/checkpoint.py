"""Which checkpoints a run keeps, and which one it resumes from."""

import hashlib
import math
from numbers import Real
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.runner import Runner

from ...checkpoints import metadata
from ...checkpoints.folder import CheckpointFolder, read_if_whole
from ...checkpoints.io import write_checkpoint
from ...common.errors import InputError
from ...common.files import atomic_write, remove_partial_files
from ...datasets.digest import sample_digests
from ...upstream.checkpoint_hook import BaseCheckpointHook

#: In a checkpoint's metadata: the digest of the validation set that gave its scores.
VALIDATED_ON = 'validated_on'


class LcTCheckpointHook(BaseCheckpointHook):
    """mmengine's hook, with its arguments and file names, pruning only after it has written."""

    validation_digest = ''

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        if self.args:  # mmengine would fail on them only at the first save
            raise InputError(
                f'The checkpoint hook has no option {", ".join(self.args)}. Remove it.'
            )

    def attach(self, runner: Runner) -> None:
        """To be called before training starts."""
        self.folder = CheckpointFolder.of_run(runner.work_dir, self.out_dir, self.filename_tmpl)

    def before_train(self, runner: Runner) -> None:
        runner.message_hub.pop_info('keep_ckpt_ids')  # or mmengine would prune by it now
        if is_main_process():
            remove_partial_files(self.folder.path)
        super().before_train(runner)
        self.best_ckpt_path = None
        self.best_ckpt_path_dict: dict[str, str] = {}  # what `published_keys` publishes
        if self.save_best and runner.val_loop is not None and is_main_process():
            samples = sorted(sample_digests(runner.val_dataloader.dataset))
            self.validation_digest = hashlib.sha256(b''.join(samples)).hexdigest()
            self._set_aside_outdated_bests(runner)

    def _set_aside_outdated_bests(self, runner: Runner) -> None:
        """Rename the checkpoints that were best on other validation images or labels."""
        for path in self.folder.all_bests():
            stored = metadata.read_metadata(read_if_whole(path) or {}, path)
            if stored.get(VALIDATED_ON, self.validation_digest) != self.validation_digest:
                renamed = path.replace(path.with_name(f'outdated_{path.name}'))
                runner.logger.warning(
                    'The validation set has changed, so the best checkpoint is chosen anew. The '
                    f'former one is now {renamed.name}.'
                )

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        metadata.remove_config_text(checkpoint)
        if self.validation_digest:
            checkpoint['meta'][metadata.KEY][VALIDATED_ON] = self.validation_digest

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        if runner.built_loop('train') and is_main_process():
            self._add_scores(self.folder.file(self._step(runner)), metrics)
        super().after_val_epoch(runner, metrics)

    def save_periodic(self, runner: Runner, step: int, meta: dict) -> None:
        path = self.folder.file(step)
        self.last_ckpt = str(path)
        if not is_main_process():
            return
        state = dict(
            save_optimizer=self.save_optimizer, save_param_scheduler=self.save_param_scheduler
        )
        runner.save_checkpoint(str(path.parent), path.name, meta=meta, **state)
        with atomic_write(Path(runner.work_dir, 'last_checkpoint')) as pointer:
            pointer.write_text(str(path), 'utf-8')  # for the libraries' own tools
        if self.max_keep_ckpts > 0:
            so_far = [each for at, each in self.folder.saved().items() if at <= step]
            for old in so_far[: -self.max_keep_ckpts]:
                old.unlink()

    def save_if_best(self, runner: Runner, metrics: dict[str, float]) -> None:
        for key in self.key_indicators:
            if key not in metrics:
                raise InputError(
                    f'save_best names {key}, but the metrics are {", ".join(metrics)}. '
                    'Set default_hooks.checkpoint.save_best to one of them, and --resume.'
                )
            if is_main_process() and not math.isnan(metrics[key]):
                self._keep_if_best(runner, key, metrics)

    def _keep_if_best(self, runner: Runner, key: str, metrics: dict[str, float]) -> None:
        score, rivals = metrics[key], list(self.folder.saved(key).values())
        for rival in rivals:
            if checkpoint := read_if_whole(rival):
                theirs = checkpoint['message_hub']['log_scalars'][f'val/{key}'].current()
                if self.is_better_than[key](theirs, score):  # of equals, the latest is kept
                    self.best_ckpt_path_dict[key] = str(rival)
                    return
        path = self.folder.file(self._step(runner), key)
        meta = {'epoch': runner.epoch, 'iter': runner.iter, metadata.KEY: _scores(metrics)}
        runner.save_checkpoint(
            str(path.parent), path.name, meta=meta, save_optimizer=False, save_param_scheduler=False
        )
        runner.logger.info(f'The best {key} so far, {score:.4f}, is saved as {path.name}.')
        self.best_ckpt_path_dict[key] = str(path)
        for rival in set(rivals) - {path}:
            rival.unlink()

    def _add_scores(self, path: Path, metrics: dict[str, float]) -> None:
        """A periodic checkpoint is saved before its validation, so that a kill loses less."""
        checkpoint = read_if_whole(path) if path.exists() else None
        if checkpoint and (stored := metadata.read_metadata(checkpoint, path)).get('scores') == {}:
            stored.update(_scores(metrics))
            write_checkpoint(checkpoint, path)

    def _step(self, runner: Runner) -> int:
        return runner.epoch if self.by_epoch else runner.iter


def _scores(metrics: dict[str, Any]) -> dict[str, dict[str, float]]:
    return dict(scores={name: float(v) for name, v in metrics.items() if isinstance(v, Real)})
