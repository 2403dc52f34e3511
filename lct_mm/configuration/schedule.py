"""Scales a recipe's batch size, length and learning rate. docs/training.md explains the rules."""

import math

from mmengine import Config
from mmengine.registry import DATASETS, init_default_scope

from ..common.console import silence
from ..common.errors import library_errors
from .batch import divides_batch, plan_batch
from .editor import ConfigEditor
from .learning_rate import follow_batch_size, recipe_batch, set_lr
from .reading import uses_lct_runner
from .split_checks import check_split
from .unlabelled import list_unlabelled_photos

#: Schedulers' settings that count epochs or iterations.
SCHEDULER_TIME_KEYS = ('begin', 'end', 'milestones', 'T_max', 'step_size', 'periods', 'total_steps')
#: Hooks' settings that count epochs.
HOOK_EPOCH_KEYS = ('switch_epoch', 'num_last_epochs')
DYNAMIC_INTERVALS = ('train_cfg', 'dynamic_intervals')
VAL_INTERVAL = ('train_cfg', 'val_interval')


def scale_recipe(
    editor: ConfigEditor,
    *,
    batch_size: int | None = None,
    epochs: int | None = None,
    lr: float | None = None,
    processes: int = 1,
) -> None:
    """Change a run's batch size, length or peak learning rate, and adjust what depends on them.

    The run sees the same number of images at any batch size, each phase of the schedule keeps its
    fraction of the run, and the learning rate follows the batch unless it is given.

    Args:
        editor: The config to change.
        batch_size: The new batch size of each process.
        epochs: The new length, also for a config that counts iterations.
        lr: The new peak learning rate.
        processes: How many processes will train.
    """
    if batch_size:
        ratio = _set_batch_size(editor, batch_size, processes)
        if not lr:
            follow_batch_size(editor, ratio)
    if epochs:
        ratio = epochs / length_in_epochs(editor.cfg, processes)
        stretch_schedule(editor, ratio, include_epochs=True, reason=f'for --epochs {epochs}')
    if lr:
        set_lr(editor, lr, 'as asked')


def _set_batch_size(editor: ConfigEditor, size: int, processes: int) -> float:
    """Set each process's batch size, and return the ratio of the new total batch to the old.

    Accumulation is turned off. Settings that count iterations are scaled, so that the run sees the
    same number of images.
    """
    passes = editor.get(('optim_wrapper', 'accumulative_counts'), 1)
    ratio = size / (editor.get(('train_dataloader', 'batch_size'), 1) * passes)
    if divides_batch(editor.cfg):  # The old batch size was the total of all the processes.
        ratio *= processes
    editor.set(('train_dataloader', 'batch_size'), size, 'as asked')
    if passes != 1:
        editor.set(('optim_wrapper', 'accumulative_counts'), 1, 'the batch is taken at once')
    if base_batch_size := recipe_batch(editor.cfg):
        editor.set(
            ('auto_scale_lr', 'base_batch_size'),
            _round_to_count(base_batch_size * ratio),
            'the total',
        )
    iterations_per_step = 1 if uses_lct_runner(editor.cfg) else passes
    length_ratio = 1 / (ratio * iterations_per_step)
    stretch_schedule(
        editor, length_ratio, include_epochs=False, reason='for as many images as before'
    )
    return ratio


def stretch_hooks(editor: ConfigEditor, ratio: float, reason: str) -> None:
    """Multiply the custom hooks' epoch settings, such as ``switch_epoch``, by ``ratio``."""
    for path, hook in list(editor.nodes(('custom_hooks',))):
        for key in filter(hook.get, HOOK_EPOCH_KEYS):
            editor.set((*path, key), _round_to_count(hook[key] * ratio), reason)


def stretch_schedule(editor: ConfigEditor, ratio: float, include_epochs: bool, reason: str) -> None:
    """Multiply a run's length, its intervals and its schedule's phases by ``ratio``.

    Args:
        editor: The config to change.
        ratio: The new length divided by the old.
        of_epochs: Also scale the settings that count epochs, not only those that count iterations.
        reason: The explanation that is recorded with each change.
    """

    def scaled(value: float, whole: bool) -> float:
        """Return the value times ``ratio``, as an integer if ``whole``. Zero stays zero."""
        if not value:
            return value
        return _round_to_count(value * ratio) if whole else round(value * ratio, 9)

    def scale_settings(path: tuple, keys: tuple[str, ...], whole: bool = True) -> None:
        """Scale the number, or the list of numbers, of each of ``keys`` that ``path`` has."""
        for key in keys:
            value = editor.get((*path, key))
            if not value:
                continue
            if isinstance(value, list | tuple):
                editor.set((*path, key), [scaled(number, whole) for number in value], reason)
            else:
                editor.set((*path, key), scaled(value, whole), reason)

    by_iteration = bool(editor.get(('train_cfg', 'max_iters')))
    if by_iteration or include_epochs:
        scale_settings(('train_cfg',), ('max_iters', 'max_epochs'))
        if interval := editor.get(VAL_INTERVAL):
            # Rounding down could make a short run spend much of its time on validation.
            editor.set(VAL_INTERVAL, math.ceil(round(interval * ratio, 9)), reason)
        scale_settings(('default_hooks', 'checkpoint'), ('interval',))
        if pairs := editor.get(DYNAMIC_INTERVALS):
            new_pairs = [tuple(_round_to_count(time * ratio) for time in pair) for pair in pairs]
            editor.set(DYNAMIC_INTERVALS, new_pairs, reason)
    if include_epochs:
        stretch_hooks(editor, ratio, reason)
    for path, phase in list(editor.nodes(('param_scheduler',))):
        if 'type' in phase and (include_epochs or not phase.get('by_epoch', True)):
            # Epochs that are turned into iterations need not be whole.
            scale_settings(path, SCHEDULER_TIME_KEYS, whole=not phase.get('convert_to_iter_based'))
            if phase.get('end', math.inf) <= phase.get('begin', 0):
                editor.set((*path, 'end'), phase['begin'] + 1, 'a phase cannot be empty')


def _round_to_count(amount: float) -> int:
    """Round to the nearest integer, but to at least 1."""
    return max(1, round(amount))


def length_in_epochs(cfg: Config, processes: int) -> float:
    """Return how many epochs a run takes, also if its config counts iterations."""
    if cfg.train_cfg.get('max_epochs'):
        return cfg.train_cfg.max_epochs
    plan = plan_batch(cfg, processes)
    batch = plan.total if uses_lct_runner(cfg) else plan.size * plan.processes
    return cfg.train_cfg.max_iters / math.ceil(count_training_images(cfg) / batch)


def count_training_images(cfg: Config) -> int:
    """Return the number of images in one epoch, with the photos of ``--unlabelled``."""
    init_default_scope(cfg.default_scope)
    check_split(cfg, 'train')
    with silence(), library_errors('The training set cannot be loaded', 'Check its config.'):
        labelled = len(DATASETS.build(cfg.train_dataloader.dataset))
        return labelled + len(list_unlabelled_photos(cfg))
