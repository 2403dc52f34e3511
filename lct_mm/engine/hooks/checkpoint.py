"""Saves a run's periodic and best checkpoints, and deletes the old ones."""

import hashlib
import math
from numbers import Real
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.runner import Runner

from ...checkpoints import metadata
from ...checkpoints.folder import CheckpointFolder, read_if_undamaged
from ...checkpoints.io import write_checkpoint
from ...common.errors import InputError
from ...common.files import atomic_write, remove_partial_files
from ...datasets.digest import sample_digests
from ...upstream.checkpoint_hook import BaseCheckpointHook

#: The metadata key for the digest of the validation set that gave a checkpoint's scores.
VALIDATED_ON = 'validated_on'


class LcTCheckpointHook(BaseCheckpointHook):
    """mmengine's ``CheckpointHook``, but it deletes a checkpoint only after writing the next.

    It has the same arguments and file names. It finds the existing checkpoints in their folder, not
    by stored paths, and records validation scores in them.
    """

    validation_digest = ''

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        if self.args:  # mmengine would fail on unknown options only at the first save.
            raise InputError(
                f'The checkpoint hook has no option {", ".join(self.args)}. Remove it.'
            )

    def attach(self, runner: Runner) -> None:
        """Set ``folder`` to the run's checkpoint folder. Call this before training starts."""
        self.folder = CheckpointFolder.from_hook_settings(
            runner.work_dir, self.out_dir, self.filename_tmpl
        )

    def before_train(self, runner: Runner) -> None:
        """Remove half-written files, and set aside best checkpoints of another validation set."""
        # mmengine would use this list to delete checkpoints before a new one is written.
        runner.message_hub.pop_info('keep_ckpt_ids')
        if is_main_process():
            remove_partial_files(self.folder.path)
        super().before_train(runner)
        self.best_ckpt_path = None
        self.best_ckpt_path_dict: dict[str, str] = {}  # mmengine reads this for `published_keys`.
        if self.save_best and runner.val_loop is not None and is_main_process():
            samples = sorted(sample_digests(runner.val_dataloader.dataset))
            self.validation_digest = hashlib.sha256(b''.join(samples)).hexdigest()
            self._set_aside_outdated_bests(runner)

    def _set_aside_outdated_bests(self, runner: Runner) -> None:
        """Rename the checkpoints that were best on other validation images or labels."""
        for path in self.folder.all_bests():
            stored = metadata.read_metadata(read_if_undamaged(path) or {}, path)
            if stored.get(VALIDATED_ON, self.validation_digest) != self.validation_digest:
                renamed = path.replace(path.with_name(f'outdated_{path.name}'))
                runner.logger.warning(
                    'The validation set has changed, so the best checkpoint is chosen anew. The '
                    f'former one is now {renamed.name}.'
                )

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        """Remove the config's text from a checkpoint, and add the validation set's digest."""
        metadata.remove_config_text(checkpoint)
        if self.validation_digest:
            checkpoint['meta'][metadata.KEY][VALIDATED_ON] = self.validation_digest

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        """Add the scores to this step's periodic checkpoint, and save a new best if it is one."""
        if runner.built_loop('train') and is_main_process():
            self._add_scores(self.folder.file(self._current_step(runner)), metrics)
        super().after_val_epoch(runner, metrics)

    def save_periodic(self, runner: Runner, step: int, meta: dict) -> None:
        """Save the checkpoint of an epoch or iteration, then delete any beyond the keep limit."""
        path = self.folder.file(step)
        self.last_ckpt = str(path)
        if not is_main_process():
            return
        save_options = dict(
            save_optimizer=self.save_optimizer, save_param_scheduler=self.save_param_scheduler
        )
        runner.save_checkpoint(str(path.parent), path.name, meta=meta, **save_options)
        with atomic_write(Path(runner.work_dir, 'last_checkpoint')) as pointer:
            pointer.write_text(str(path), 'utf-8')  # The libraries' own tools read this file.
        if self.max_keep_ckpts > 0:
            saved = self.folder.saved()
            so_far = [file for saved_step, file in saved.items() if saved_step <= step]
            for old_file in so_far[: -self.max_keep_ckpts]:
                old_file.unlink()

    def save_if_best(self, runner: Runner, metrics: dict[str, float]) -> None:
        """Save a best checkpoint for each metric of ``save_best`` that has reached its best."""
        for key in self.key_indicators:
            if key not in metrics:
                raise InputError(
                    f'save_best names {key}, but the metrics are {", ".join(metrics)}. '
                    'Set default_hooks.checkpoint.save_best to one of them, and --resume.'
                )
            if is_main_process() and not math.isnan(metrics[key]):
                self._keep_if_best(runner, key, metrics)

    def _keep_if_best(self, runner: Runner, key: str, metrics: dict[str, float]) -> None:
        """Replace the best checkpoint by the metric ``key``, unless it has a better score."""
        score = metrics[key]
        old_bests = list(self.folder.saved(key).values())
        for old_best in old_bests:
            if checkpoint := read_if_undamaged(old_best):
                old_score = checkpoint['message_hub']['log_scalars'][f'val/{key}'].current()
                if self.is_better_than[key](old_score, score):  # On a tie, the newer one wins.
                    self.best_ckpt_path_dict[key] = str(old_best)
                    return
        path = self.folder.file(self._current_step(runner), key)
        meta = {'epoch': runner.epoch, 'iter': runner.iter, metadata.KEY: _scores_entry(metrics)}
        runner.save_checkpoint(
            str(path.parent), path.name, meta=meta, save_optimizer=False, save_param_scheduler=False
        )
        runner.logger.info(f'The best {key} so far, {score:.4f}, is saved as {path.name}.')
        self.best_ckpt_path_dict[key] = str(path)
        for old_best in set(old_bests) - {path}:
            old_best.unlink()

    def _add_scores(self, path: Path, metrics: dict[str, float]) -> None:
        """Write validation scores into a saved checkpoint, if it exists and has none yet.

        A periodic checkpoint is saved before its validation, so that a killed run loses less.
        """
        checkpoint = read_if_undamaged(path) if path.exists() else None
        if not checkpoint:
            return
        stored = metadata.read_metadata(checkpoint, path)
        if stored.get('scores') == {}:
            stored.update(_scores_entry(metrics))
            write_checkpoint(checkpoint, path)

    def _current_step(self, runner: Runner) -> int:
        """Return the epoch or the iteration, whichever the checkpoints are numbered by."""
        return runner.epoch if self.by_epoch else runner.iter


def _scores_entry(metrics: dict[str, Any]) -> dict[str, dict[str, float]]:
    """Return the ``scores`` entry of a checkpoint's metadata, with the metrics that are numbers."""
    return dict(
        scores={name: float(value) for name, value in metrics.items() if isinstance(value, Real)}
    )
