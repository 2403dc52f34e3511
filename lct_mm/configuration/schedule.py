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
from .unlabelled import list_unlabelled_photos
from .validation import check_split

#: Schedulers' settings that count epochs or iterations.
TIMES = ('begin', 'end', 'milestones', 'T_max', 'step_size', 'periods', 'total_steps')
#: Hooks' settings that count epochs.
HOOK_EPOCHS = ('switch_epoch', 'num_last_epochs')
INTERVALS = ('train_cfg', 'dynamic_intervals')
VAL_INTERVAL = ('train_cfg', 'val_interval')


def scale_recipe(
    editor: ConfigEditor,
    *,
    batch_size: int | None = None,
    epochs: int | None = None,
    lr: float | None = None,
    processes: int = 1,
) -> None:
    """Change a run's batch size for each process, its length or its peak learning rate.

    The run sees as many images at any batch size, each phase of the schedule keeps its fraction
    of the run, and the learning rate follows the batch unless it is given.
    """
    if batch_size:
        ratio = _set_batch_size(editor, batch_size, processes)
        if not lr:
            follow_batch_size(editor, ratio)
    if epochs:
        ratio = epochs / length_in_epochs(editor.cfg, processes)
        stretch(editor, ratio, of_epochs=True, reason=f'for --epochs {epochs}')
    if lr:
        set_lr(editor, lr, 'as asked')


def _set_batch_size(editor: ConfigEditor, size: int, processes: int) -> float:
    """Returns the new total batch over the old one."""
    passes = editor.get(('optim_wrapper', 'accumulative_counts'), 1)
    ratio = size / (editor.get(('train_dataloader', 'batch_size'), 1) * passes)
    if divides_batch(editor.cfg):  # the old batch was that of all processes together
        ratio *= processes
    editor.set(('train_dataloader', 'batch_size'), size, 'as asked')
    if passes != 1:
        editor.set(('optim_wrapper', 'accumulative_counts'), 1, 'the batch is taken at once')
    if recipe := recipe_batch(editor.cfg):
        editor.set(('auto_scale_lr', 'base_batch_size'), _count(recipe * ratio), 'the total')
    iterations_per_step = 1 if uses_lct_runner(editor.cfg) else passes
    length_ratio = 1 / (ratio * iterations_per_step)
    stretch(editor, length_ratio, of_epochs=False, reason='for as many images as before')
    return ratio


def stretch_hooks(editor: ConfigEditor, ratio: float, reason: str) -> None:
    for path, hook in list(editor.nodes(('custom_hooks',))):
        for key in filter(hook.get, HOOK_EPOCHS):
            editor.set((*path, key), _count(hook[key] * ratio), reason)


def stretch(editor: ConfigEditor, ratio: float, of_epochs: bool, reason: str) -> None:
    """Multiply what counts iterations, and if ``of_epochs`` what counts epochs too."""

    def scale(path: tuple, keys: tuple[str, ...], whole: bool = True) -> None:
        def times(value: float) -> float:
            return value and (_count(value * ratio) if whole else round(value * ratio, 9))

        for key in keys:
            if value := editor.get((*path, key)):
                listed = isinstance(value, list | tuple)
                editor.set(
                    (*path, key), list(map(times, value)) if listed else times(value), reason
                )

    by_iteration = bool(editor.get(('train_cfg', 'max_iters')))
    if by_iteration or of_epochs:
        scale(('train_cfg',), ('max_iters', 'max_epochs'))
        if interval := editor.get(VAL_INTERVAL):
            # Rounding down could make a short run spend much of its time on validation.
            editor.set(VAL_INTERVAL, math.ceil(round(interval * ratio, 9)), reason)
        scale(('default_hooks', 'checkpoint'), ('interval',))
        if changes := editor.get(INTERVALS):
            editor.set(INTERVALS, [tuple(_count(n * ratio) for n in c) for c in changes], reason)
    if of_epochs:
        stretch_hooks(editor, ratio, reason)
    for path, phase in list(editor.nodes(('param_scheduler',))):
        if 'type' in phase and (of_epochs or not phase.get('by_epoch', True)):
            # Epochs that are turned into iterations need not be whole.
            scale(path, TIMES, whole=not phase.get('convert_to_iter_based'))
            if phase.get('end', math.inf) <= phase.get('begin', 0):
                editor.set((*path, 'end'), phase['begin'] + 1, 'a phase cannot be empty')


def _count(amount: float) -> int:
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
