"""Sets a config's learning rate, and scales it with the batch. ``start.py`` chooses it."""

from mmengine import Config

from ..common.errors import InputError
from .editor import ConfigEditor

#: The schedulers' settings that are absolute learning rates, not factors.
ABSOLUTE_RATES = ('eta_min', 'eta_max', 'min_value')

# The paths of these settings in a config.
OPTIMIZER = ('optim_wrapper', 'optimizer')
LR = (*OPTIMIZER, 'lr')
CUSTOM_KEYS = ('optim_wrapper', 'paramwise_cfg', 'custom_keys')


def scale_lr(lr: float, from_batch: float, to_batch: float, optimizer: str = '') -> float:
    """Return the learning rate for a total batch of ``to_batch``, given ``lr`` at ``from_batch``.

    By default it scales linearly, as in published recipes. Where the batch size is chosen freely,
    pass the type of the ``optimizer``: for Adam and AdamW it then scales with the square root.
    """
    return lr * (to_batch / from_batch) ** (0.5 if 'Adam' in optimizer else 1)


def set_lr(editor: ConfigEditor, lr: float, reason: str) -> None:
    """Set the peak learning rate. The schedule's floors and ceilings keep their ratio to it."""
    old_lr = editor.get(LR)
    if not old_lr:
        raise InputError('This config has no single learning rate. Set it with --cfg-options.')
    editor.set(LR, lr, reason)
    # The value is read back, because the editor does not change a learning rate that is fixed.
    ratio = editor.get(LR) / old_lr
    if ratio == 1:
        return
    for path, scheduler in list(editor.nodes(('param_scheduler',))):
        if 'Momentum' in scheduler.get('type', '') or scheduler.get('param_name', 'lr') != 'lr':
            continue
        for key in ABSOLUTE_RATES:
            if scheduler.get(key):
                scaled = round_lr(scheduler[key] * ratio)
                editor.set((*path, key), scaled, 'it keeps its ratio to the learning rate')


def follow_batch_size(editor: ConfigEditor, ratio: float) -> None:
    """Scale the learning rate for a total batch that the user has multiplied by ``ratio``."""
    optimizer = editor.get(OPTIMIZER, {})
    kind = str(optimizer.get('type'))
    how = 'with the square root of the batch, as suits Adam' if 'Adam' in kind else 'with the batch'
    if ratio != 1:
        set_lr(editor, round_lr(scale_lr(optimizer.get('lr', 0), 1, ratio, kind)), f'scaled {how}')


def recipe_batch(cfg: Config) -> int | None:
    """Return the total batch that the config's learning rate is for, if it says."""
    return (cfg.get('auto_scale_lr') or {}).get('base_batch_size')


def round_lr(lr: float) -> float:
    """Return a learning rate rounded to three significant digits."""
    return float(f'{lr:.3g}')
