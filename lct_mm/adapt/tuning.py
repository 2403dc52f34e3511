"""The length, batch, rate and input size of a run, each changed with what depends on it."""

import math
import os
from dataclasses import dataclass

from mmengine.registry import DATASETS, init_default_scope

from ..engine import loaders
from ..engine.batch import plan_batch
from ..engine.config import is_ours
from ..engine.console import silence
from ..errors import InputError, blame
from . import optimizer, sizes
from .draft import Draft

#: Schedulers' settings that count epochs or iterations.
TIMES = ('begin', 'end', 'milestones', 'T_max', 'step_size', 'periods', 'total_steps')
#: Hooks' settings that count epochs.
HOOK_EPOCHS = ('switch_epoch', 'num_last_epochs')
INTERVALS = ('train_cfg', 'dynamic_intervals')


@dataclass(frozen=True)
class Tuning:
    epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    image_size: int | None = None

    def apply(self, draft: Draft) -> None:
        if self.batch_size:
            set_batch_size(draft, self.batch_size, scale_rate=not self.lr)
        if self.epochs:
            set_epochs(draft, self.epochs)
        if self.lr:
            set_rate(draft, self.lr)
        if self.image_size:
            set_image_size(draft, self.image_size)


def set_batch_size(draft: Draft, size: int, scale_rate: bool) -> None:
    """The run still sees as many images, and warms up over as many."""
    passes = draft.get(('optim_wrapper', 'accumulative_counts'), 1)
    ratio = size / (draft.get(('train_dataloader', 'batch_size'), 1) * passes)
    draft.set(('train_dataloader', 'batch_size'), size, 'as asked')
    if passes != 1:
        draft.set(('optim_wrapper', 'accumulative_counts'), 1, 'the batch is taken at once')
    if recipe := draft.get(('auto_scale_lr', 'base_batch_size')):
        draft.set(('auto_scale_lr', 'base_batch_size'), _count(recipe * ratio), 'the total')
    iterations_a_step = 1 if is_ours(draft.cfg) else passes
    _stretch(
        draft,
        1 / (ratio * iterations_a_step),
        of_epochs=False,
        reason='for as many images as before',
    )
    if scale_rate:
        old = draft.get(('optim_wrapper', 'optimizer'), {})
        power = 0.5 if 'Adam' in old.get('type', '') else 1
        how = 'with the square root of the batch, as suits Adam' if power < 1 else 'with the batch'
        set_rate(draft, float(f'{old.get("lr", 0) * ratio**power:.3g}'), f'scaled {how}')


def set_rate(draft: Draft, rate: float, reason: str = 'as asked') -> None:
    if not (old := draft.get(('optim_wrapper', 'optimizer', 'lr'))):
        raise InputError('This config has no single learning rate. Set it with --cfg-options.')
    draft.set(('optim_wrapper', 'optimizer', 'lr'), rate, reason)
    optimizer.scale_scheduled_rates(draft, rate / old)


def set_epochs(draft: Draft, epochs: int) -> None:
    """Each phase of the schedule keeps its share of the run."""
    old = draft.get(('train_cfg', 'max_epochs'))
    ratio = epochs / old if old else epochs * _steps_an_epoch(draft) / draft.cfg.train_cfg.max_iters
    _stretch(draft, ratio, of_epochs=True, reason=f'for --epochs {epochs}')


def set_image_size(draft: Draft, side: int) -> None:
    ratio = side / sizes.training_side(draft.cfg.train_dataloader)
    for split in ('train', 'val', 'test'):
        for path, node in list(draft.nodes((f'{split}_dataloader', 'dataset'))):
            if 'pipeline' in node:
                pipeline = sizes.rescaled(node['pipeline'], ratio)
                draft.set((*path, 'pipeline'), pipeline, f'for images of {side} pixels')
    with silence():
        sizes.rescale_model(draft, ratio, side)


def stretch_hooks(draft: Draft, ratio: float, reason: str) -> None:
    for path, hook in list(draft.nodes(('custom_hooks',))):
        for key in filter(hook.get, HOOK_EPOCHS):
            draft.set((*path, key), _count(hook[key] * ratio), reason)


def _stretch(draft: Draft, ratio: float, of_epochs: bool, reason: str) -> None:
    """Multiply what counts iterations, and if ``of_epochs`` what counts epochs too."""

    def scale(path: tuple, keys: tuple[str, ...], whole: bool = True) -> None:
        def times(value: float) -> float:
            return value and (_count(value * ratio) if whole else round(value * ratio, 9))

        for key in keys:
            if value := draft.get((*path, key)):
                listed = isinstance(value, list | tuple)
                draft.set((*path, key), list(map(times, value)) if listed else times(value), reason)

    by_iteration = bool(draft.get(('train_cfg', 'max_iters')))
    if by_iteration or of_epochs:
        scale(('train_cfg',), ('max_iters', 'max_epochs', 'val_interval'))
        scale(('default_hooks', 'checkpoint'), ('interval',))
        if changes := draft.get(INTERVALS):
            draft.set(INTERVALS, [tuple(_count(n * ratio) for n in c) for c in changes], reason)
    if of_epochs:
        stretch_hooks(draft, ratio, reason)
    for path, phase in list(draft.nodes(('param_scheduler',))):
        if 'type' in phase and (of_epochs or not phase.get('by_epoch', True)):
            # Epochs that are turned into iterations need not be whole.
            scale(path, TIMES, whole=not phase.get('convert_to_iter_based'))
            if phase.get('end', math.inf) <= phase.get('begin', 0):
                draft.set((*path, 'end'), phase['begin'] + 1, 'a phase cannot be empty')


def _count(amount: float) -> int:
    return max(1, round(amount))


def _steps_an_epoch(draft: Draft) -> int:
    cfg = draft.cfg
    init_default_scope(cfg.default_scope)
    loaders.check_split(cfg, 'train')
    with silence(), blame('The training set cannot be loaded', 'Check its config.'):
        images = len(DATASETS.build(cfg.train_dataloader.dataset))
    processes = int(os.environ.get('WORLD_SIZE') or os.environ.get('SLURM_NTASKS') or 1)
    plan = plan_batch(cfg, processes)
    return math.ceil(images / (plan.total if is_ours(cfg) else plan.size * processes))
