"""Chooses a run's starting weights and learning rate, by the same rules for every command.

``new``, ``adapt``, ``train`` and ``compare`` all call :func:`choose_start`, and then
:func:`apply_weights` and :func:`apply_learning_rate`. docs/training.md has the rules as a table.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from mmengine import Config

from ..checkpoints.io import absolute_source, is_weights_name
from ..common.backbone_names import DEFAULT_WEIGHTS, TIMM_PREFIX
from ..common.config_tree import walk
from ..common.errors import InputError
from ..tasks import get_task
from . import pretrained as weights
from .batch import intended_batch
from .building import HEADS
from .editor import ConfigEditor
from .learning_rate import CUSTOM_KEYS, LR, recipe_batch, round_lr, scale_lr, set_lr
from .origins import Author, author_of, find_setting
from .reading import paper_config, uses_lct_runner

Command = Literal['new', 'adapt', 'train', 'compare']

#: AdamW's learning rate for random weights, at the task's small batch size.
SCRATCH_LR = 2e-3

#: The learning rate grows with the batch up to this, which RTMDet uses at a batch of 256.
MAX_LR = 4e-3

#: Pretrained weights, and heads without norm layers, train at this fraction of the learning rate.
FINETUNE_LR_FACTOR = 0.25

#: A stack of convolutions without norm layers, such as RetinaNet's head, diverges at a larger
#: fraction of the learning rate than this.
DEEP_HEAD_LR_FACTOR = 1 / 12

#: RTMDet's head predicts the distances to a box's edges directly, and starts with all near zero.
#: In a short run it learns them only at this multiple of the learning rate.
RTMDET_LR_FACTOR = 3

#: The folders of shipped configs whose learning rate is adapted to the starting weights. The
#: configs in the other folders keep their tuned learning rates.
GENERAL_RECIPES = ('_base_', 'examples')


class LearningRate(NamedTuple):
    """A chosen peak learning rate, with the reason that is shown to the user."""

    lr: float
    #: The neck and the heads train at this multiple of ``lr``.
    head_factor: float
    reason: str


@dataclass(frozen=True)
class Start:
    """The starting weights and the learning rate that :func:`choose_start` has chosen."""

    #: The checkpoint to start from, or None for random weights.
    weights: str | None
    #: The part that loads the weights, or ``'config'`` if the config's own weights are kept.
    target: Literal['config', 'backbone', 'model']
    #: The new learning rate, or None if the config's is kept.
    rate: LearningRate | None
    #: The total batch that the learning rate is for.
    batch: int | None


def choose_start(
    cfg: Config,
    command: Command,
    *,
    pretrained: str | bool | None = None,
    from_scratch: bool | None = None,
    backbone: str | None = None,
    batch: int | None = None,
) -> Start:
    """Choose the starting weights, and the learning rate that suits them.

    Args:
        cfg: The config, before the command has changed its backbone, batch or weights.
        command: The command that asks. Each has its own default weights, and its own rules on when
            the learning rate changes.
        pretrained: A checkpoint, or for ``compare`` True, which means the public weights.
        from_scratch: Start from random weights.
        backbone: The name of the backbone that is being put into the config.
        batch: The total batch, if it is not the one that the config was written for.

    Returns:
        The choice, for :func:`apply_weights` and :func:`apply_learning_rate`. The config is not
        changed.
    """
    if pretrained and from_scratch:
        raise InputError('--pretrained and --from-scratch contradict each other. Give one.')
    target: Literal['config', 'backbone', 'model'] = 'backbone' if command == 'adapt' else 'model'
    config_weights = weights.starting_weights(cfg)
    if from_scratch:
        source = None
    elif isinstance(pretrained, str):
        source = absolute_source(pretrained)
    elif command == 'adapt':
        source = _public_weights(cfg, backbone) if weights.can_normalize(cfg) else None
    elif command == 'compare' and pretrained:
        source = _public_weights(cfg, backbone)
        if source is None:
            raise InputError(
                f'We know no public weights for {backbone or cfg.filename}. Leave it out, or drop '
                '--pretrained.'
            )
    elif command == 'compare' and (backbone or is_weights_name(config_weights)):
        source = None  # For a fair comparison, all models start from public weights or none does.
    elif command == 'new' and not (cfg.get('load_from') or weights.named_checkpoints(cfg)):
        source = weights.shipped_model(cfg)
        if source is None:
            source, target = _public_weights(cfg, None), 'backbone'
    else:
        source, target = config_weights, 'config'

    if not isinstance((cfg.get('optim_wrapper') or {}).get('optimizer'), dict):
        return Start(source, target, None, None)
    batch = batch or intended_batch(cfg)
    rate = _choose_rate(cfg, command, batch, trained=bool(source), was_trained=bool(config_weights))
    return Start(source, target, rate, batch)


def _public_weights(cfg: Config, backbone: str | None) -> str | None:
    """Return the name of the ImageNet weights for ``backbone``, or else the config's backbone.

    Returns None if no weights are known for that backbone.
    """
    if backbone:
        return backbone if backbone.startswith(TIMM_PREFIX) else DEFAULT_WEIGHTS.get(backbone)
    return weights.default_weights(cfg.model.get('backbone'))


def _choose_rate(
    cfg: Config, command: Command, batch: int, trained: bool, was_trained: bool
) -> LearningRate | None:
    """Return the learning rate that a command should set, or None to keep the config's.

    ``batch`` is the total batch. ``trained`` says whether the run starts from pretrained weights,
    and ``was_trained`` whether the unchanged config does.
    """
    optimizer = cfg.optim_wrapper.optimizer
    if not optimizer.get('lr'):
        return None
    is_adamw = optimizer.get('type') == 'AdamW'
    if is_adamw and any('num_queries' in node for node in walk(cfg.model)):
        return None  # DETR and similar models diverge well above their own learning rate.
    if command == 'adapt' and not (is_adamw and weights.has_our_backbone(cfg)):
        return recommended_rate(cfg, batch, trained)  # The old rate suited the old backbone.
    if not is_adamw:
        if command != 'new':
            return None
        lr = round_lr(scale_lr(optimizer.lr, intended_batch(cfg), batch))
        return LearningRate(lr, 1, "the config's own, scaled to the batch")

    is_automatic = _is_automatic_rate(cfg)
    if command in ('new', 'adapt'):
        set_by_user = not is_automatic and author_of(cfg, 'lr') not in (
            Author.LIBRARY,
            Author.PACKAGE,
        )
        return None if set_by_user else recommended_rate(cfg, batch, trained)
    if is_automatic and (trained != was_trained or batch != intended_batch(cfg)):
        return recommended_rate(cfg, batch, trained)
    return None


def recommended_rate(cfg: Config, batch: int, trained: bool) -> LearningRate:
    """Return AdamW's learning rate for a config's model, by the table in docs/training.md.

    Args:
        cfg: The config.
        batch: The total batch size.
        trained: Whether the run starts from pretrained weights.
    """
    task = get_task(cfg)
    is_shipped = uses_lct_runner(cfg)
    follows_paper = not task.paper_fine_tunes or (is_shipped and trained)
    if follows_paper and batch > task.small_batch_size:
        return LearningRate(_paper_lr(cfg, batch), 1, f"the paper's, at a total batch of {batch}")
    lr = min(scale_lr(SCRATCH_LR, task.small_batch_size, batch, 'AdamW'), MAX_LR)
    reason = f'for {"trained" if trained else "random"} weights and a total batch of {batch}'
    head = cfg.model.get(task.head)
    head = head if isinstance(head, dict) else {}
    if not (is_shipped or head.get('norm_cfg')):
        factor = DEEP_HEAD_LR_FACTOR if head.get('stacked_convs') else FINETUNE_LR_FACTOR
        return LearningRate(round_lr(lr * factor), 1, reason)
    if not trained:
        return LearningRate(round_lr(lr), 1, reason)
    if 'RTMDet' in str(head.get('type')):
        lr = min(lr * RTMDET_LR_FACTOR, MAX_LR)
    head_factor = 1 / FINETUNE_LR_FACTOR if task.heads_learn_faster else 1
    return LearningRate(round_lr(lr * FINETUNE_LR_FACTOR), head_factor, reason)


def _paper_lr(cfg: Config, batch: int) -> float:
    """Return the paper's learning rate for the config's task, scaled linearly to a total batch."""
    paper = paper_config(get_task(cfg))
    return round_lr(scale_lr(paper.optim_wrapper.optimizer.lr, recipe_batch(paper) or 1, batch))


def _is_automatic_rate(cfg: Config) -> bool:
    """Return True if this package chose the config's learning rate, and nobody has changed it."""
    author, path = find_setting(cfg, 'lr') or (None, None)
    if author is Author.PACKAGE and path:
        return path.parent.name in GENERAL_RECIPES
    if author is not Author.COMMAND and not cfg.get('lr_follows_batch'):
        return False
    batch = intended_batch(cfg)
    automatic_lrs = [recommended_rate(cfg, batch, trained).lr for trained in (False, True)]
    if not cfg.get('lr_follows_batch'):  # Up to release 0.3, `adapt` wrote the paper's rate.
        automatic_lrs.append(_paper_lr(cfg, batch))
    return any(
        math.isclose(cfg.optim_wrapper.optimizer.lr, lr, rel_tol=0.02) for lr in automatic_lrs
    )


def apply_weights(editor: ConfigEditor, start: Start) -> None:
    """Make a config load the chosen weights, and no others."""
    if start.target == 'config':
        return
    if start.weights is None:
        weights.remove_weights(editor, 'it trains from scratch')
        return
    reason = 'the starting weights'
    if editor.get(('starts_from',)):
        editor.set(('starts_from',), None, reason)
    if start.target == 'model':
        weights.remove_checkpoints(editor, ('model', 'backbone'), reason)
        editor.set(('load_from',), start.weights, reason)
    else:
        init_cfg = dict(type='Pretrained', checkpoint=start.weights)
        editor.set(('model', 'backbone', 'init_cfg'), init_cfg, reason)


def apply_learning_rate(editor: ConfigEditor, start: Start) -> None:
    """Set the chosen learning rate in a config, with the ``lr_mult`` of its neck and heads.

    A learning rate that ``--cfg-options`` has fixed is kept. The multiples that suit a pretrained
    backbone are removed if the run starts from random weights.
    """
    parts = [part for part in ('neck', *HEADS) if editor.get(('model', part))]
    rules = dict(editor.get(CUSTOM_KEYS) or {})
    if start.weights is None or start.rate:
        head_rule = dict(lr_mult=1 / FINETUNE_LR_FACTOR)
        rules = {key: rule for key, rule in rules.items() if key not in parts or rule != head_rule}
    if start.rate and not editor.is_fixed(LR):
        set_lr(editor, start.rate.lr, start.rate.reason)
        if not uses_lct_runner(editor.cfg):
            editor.set(('auto_scale_lr', 'base_batch_size'), start.batch, 'the rate is for this')
            editor.set(('lr_follows_batch',), True, '`train` fits the rate to the real total')
        if author_of(editor.cfg, 'lr_mult') is not Author.USER:
            # A stock config's multiples for whole parts belong to the rate that it had.
            part_names = ('backbone', *parts)
            rules = {
                key: rule
                for key, rule in rules.items()
                if not any(key.strip('.') in name for name in part_names)
            }
        if start.rate.head_factor != 1:
            rules = {part: dict(lr_mult=start.rate.head_factor) for part in parts} | rules
    if rules != (editor.get(CUSTOM_KEYS) or {}):
        editor.set(CUSTOM_KEYS, rules, 'new heads learn faster than a trained backbone')
    constructor = editor.get(('optim_wrapper', 'constructor'), 'DefaultOptimWrapperConstructor')
    has_multiples = any('lr_mult' in rule for rule in rules.values())
    if start.rate and has_multiples and constructor == 'DefaultOptimWrapperConstructor':
        reason = 'norms and biases stay undecayed under lr_mult'
        editor.set(('optim_wrapper', 'constructor'), 'LcTOptimWrapperConstructor', reason)
