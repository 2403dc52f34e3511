"""Which learning rate a run gets. docs/training.md explains the rules."""

import math

from mmengine import Config

from ..checkpoints.io import is_weights_name
from ..config_tree import walk
from ..errors import InputError
from ..tasks import CLASSIFICATION, get_task
from .building import HEADS
from .editor import ConfigEditor
from .pretrained import starting_weights
from .reading import paper_config, uses_lct_runner

#: AdamW's learning rate for a shipped model from scratch, at the task's small batch size.
SCRATCH_LR = 2e-3
#: Pretrained weights, and the heavier heads of stock configs, take this fraction of it.
GENTLE = 0.25

#: The schedulers' settings that are rates, not factors.
ABSOLUTE_RATES = ('eta_min', 'eta_max', 'min_value')

OPTIMIZER = ('optim_wrapper', 'optimizer')
CUSTOM_RULES = ('optim_wrapper', 'paramwise_cfg', 'custom_keys')


def scale_lr(lr: float, from_batch: float, to_batch: float, optimizer: str = '') -> float:
    """The learning rate at another total batch size.

    It follows the batch linearly, as published recipes do. Where a batch size is chosen freely,
    name the ``optimizer``: Adam's then follows the square root.
    """
    return lr * (to_batch / from_batch) ** (0.5 if 'Adam' in optimizer else 1)


def small_data_lr(cfg: Config, batch: int, pretrained: bool) -> float:
    """For the config's own optimiser on a user's dataset."""
    optimizer = cfg.optim_wrapper.optimizer
    if optimizer.get('type') == 'AdamW':
        return _rounded(_adamw_lr(cfg, batch, pretrained), digits=2)
    own_batch = recipe_batch(cfg) or cfg.train_dataloader.get('batch_size', 1)
    return _rounded(scale_lr(optimizer.lr, own_batch, batch), digits=2)


def match_head_lr(editor: ConfigEditor) -> None:
    """On a small dataset, our light heads keep the rate for scratch beside ImageNet weights."""
    cfg, task = editor.cfg, get_task(editor.cfg)
    if task is CLASSIFICATION or not uses_lct_runner(cfg):
        return
    parts = [part for part in ('neck', *HEADS) if cfg.model.get(part)]
    old, rule = editor.get(CUSTOM_RULES) or {}, dict(lr_mult=1 / GENTLE)
    new = {key: each for key, each in old.items() if key not in parts or each != rule}
    is_small = (recipe_batch(cfg) or math.inf) <= task.small_batch_size
    is_adamw = editor.get((*OPTIMIZER, 'type')) == 'AdamW'
    if is_small and is_adamw and is_weights_name(starting_weights(cfg)):
        new = {part: rule for part in parts} | new
    if new != old:
        editor.set(CUSTOM_RULES, new, 'random heads learn faster than a pretrained backbone')


def swapped_backbone_lr(cfg: Config, pretrained: bool) -> tuple[float, str]:
    """AdamW's, for a config whose backbone has been swapped, and the reason for it."""
    task = get_task(cfg)
    paper, own = paper_config(task), cfg.optim_wrapper.optimizer
    paper_lr, paper_batch = paper.optim_wrapper.optimizer.lr, paper.auto_scale_lr.base_batch_size
    batch = recipe_batch(cfg) or paper_batch
    lr = scale_lr(paper_lr, paper_batch, batch)
    reason = f"the paper's, whose learning rate is {paper_lr:g} for a total batch of {paper_batch}"
    reason += '' if batch == paper_batch else f", scaled to this config's {batch}"
    if pretrained and uses_lct_runner(cfg) and batch <= task.small_batch_size:
        lr, reason = _adamw_lr(cfg, batch, pretrained), "the paper's, at a rate for a small dataset"
    if pretrained:
        return _rounded(lr), reason
    if task.paper_fine_tunes:
        lr = _adamw_lr(cfg, batch, pretrained=False)
        reason = f"the paper's, at a learning rate for random weights and a total batch of {batch}"
    has_queries = any('num_queries' in node for node in walk(cfg.model))
    if has_queries and 'Adam' in str(own.get('type')):  # DETR and its like diverge at much more
        return own.lr, "the paper's, at the learning rate of this config's transformer"
    if uses_lct_runner(cfg) and not task.paper_fine_tunes:
        return own.lr, "the paper's, at this config's learning rate"
    return _rounded(lr), reason


def set_lr(editor: ConfigEditor, lr: float, reason: str) -> None:
    """Set the peak learning rate. The schedule's floors and ceilings keep their ratio to it."""
    if not (old := editor.get((*OPTIMIZER, 'lr'))):
        raise InputError('This config has no single learning rate. Set it with --cfg-options.')
    editor.set((*OPTIMIZER, 'lr'), lr, reason)
    scale_scheduled_rates(editor, lr / old)


def follow_batch_size(editor: ConfigEditor, ratio: float) -> None:
    """Scale the learning rate for a total batch that the user has multiplied by ``ratio``."""
    optimizer = editor.get(OPTIMIZER, {})
    kind = str(optimizer.get('type'))
    how = 'with the square root of the batch, as suits Adam' if 'Adam' in kind else 'with the batch'
    if ratio != 1:
        set_lr(editor, _rounded(scale_lr(optimizer.get('lr', 0), 1, ratio, kind)), f'scaled {how}')


def scale_scheduled_rates(editor: ConfigEditor, ratio: float) -> None:
    for path, scheduler in list(editor.nodes(('param_scheduler',))):
        of_rate = 'Momentum' not in scheduler.get('type', '')
        for key in ABSOLUTE_RATES:
            if scheduler.get(key) and of_rate and scheduler.get('param_name', 'lr') == 'lr':
                scaled = _rounded(scheduler[key] * ratio)
                editor.set((*path, key), scaled, 'it keeps its ratio to the learning rate')


def _adamw_lr(cfg: Config, batch: int, pretrained: bool) -> float:
    lr = scale_lr(SCRATCH_LR, get_task(cfg).small_batch_size, batch, 'AdamW')
    return lr if uses_lct_runner(cfg) and not pretrained else lr * GENTLE


def recipe_batch(cfg: Config) -> int | None:
    """The total batch that the config's learning rate is for, if it says."""
    return (cfg.get('auto_scale_lr') or {}).get('base_batch_size')


def _rounded(lr: float, digits: int = 3) -> float:
    return float(f'{lr:.{digits}g}')
