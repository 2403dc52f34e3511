"""The optimiser, and the rules that give parameters their own rate and decay."""

from collections.abc import Mapping
from typing import Any

from mmengine import Config
from torch import nn

from ..errors import InputError
from .draft import Draft

WRAPPER, RULES = ('optim_wrapper',), ('optim_wrapper', 'paramwise_cfg')
#: The schedulers' settings that are rates, not factors.
ABSOLUTE_RATES = ('eta_min', 'eta_max', 'min_value')
LAYER_DECAY_KEYS = ('decay_rate', 'decay_type', 'num_layers', 'layer_decay_rate')


def use_adamw(draft: Draft, recipe: Config) -> None:
    """The paper's optimiser for the task, at its rate for each image of the batch."""
    paper, paper_batch = recipe.optim_wrapper.optimizer, recipe.auto_scale_lr.base_batch_size
    batch = draft.get(('auto_scale_lr', 'base_batch_size')) or paper_batch
    rate = float(f'{paper.lr * batch / paper_batch:.3g}')
    reason = f"the paper's, whose rate is {paper.lr:g} for a total batch of {paper_batch}"
    reason += '' if batch == paper_batch else f", scaled to this config's {batch}"
    old = draft.get((*WRAPPER, 'optimizer'))
    if not (isinstance(old, Mapping) and old.get('lr')):
        raise InputError('This config has no single optimiser and rate. Pass --keep-optimizer.')
    draft.set((*WRAPPER, 'optimizer'), dict(paper, lr=rate), reason)
    scale_scheduled_rates(draft, rate / old['lr'])
    for name in ('norm_decay_mult', 'bias_decay_mult'):
        draft.set((*RULES, name), 0.0, 'as in our own configs, this is not decayed')


def scale_scheduled_rates(draft: Draft, ratio: float) -> None:
    for path, scheduler in list(draft.nodes(('param_scheduler',))):
        of_rate = 'Momentum' not in scheduler.get('type', '')
        for key in ABSOLUTE_RATES:
            if scheduler.get(key) and of_rate and scheduler.get('param_name', 'lr') == 'lr':
                scaled = float(f'{scheduler[key] * ratio:.3g}')
                draft.set((*path, key), scaled, 'it keeps its ratio to the learning rate')


def rewrite_rules(draft: Draft, model: nn.Module, pretrained: bool) -> None:
    """Keep each rule's effect outside the backbone, and its accidents out of the new one."""
    constructor = str(draft.get((*WRAPPER, 'constructor')))
    # Only mmpretrain's asks the backbone for its depths.
    if 'Decay' in constructor and not (pretrained and draft.cfg.default_scope == 'mmpretrain'):
        reason = 'layer-wise decay ' + (
            'knows only the old backbone' if pretrained else 'would hold random layers still'
        )
        draft.set((*WRAPPER, 'constructor'), 'DefaultOptimWrapperConstructor', reason)
        rules = draft.get(RULES) or {}
        draft.set(RULES, {k: v for k, v in rules.items() if k not in LAYER_DECAY_KEYS}, reason)

    parameters = dict(model.named_parameters())
    old, new = draft.get((*RULES, 'custom_keys')) or {}, {}
    for key, rule in old.items():
        new.update(_rewritten(key, rule, parameters, pretrained))
    if new != old:
        reason = 'they match by substring, and were written for the old backbone and its weights'
        draft.set((*RULES, 'custom_keys'), new, reason)
    if any('focus_weight' in name for name in parameters):
        reason = 'decay would wear the focus groups down'
        draft.set((*RULES, 'custom_keys', 'focus_weight'), dict(decay_mult=0.0), reason)


def _rewritten(
    key: str, rule: Mapping, parameters: Mapping[str, nn.Parameter], pretrained: bool
) -> dict[str, Any]:
    matched = [name for name in parameters if key in name]
    inside = [name for name in matched if name.startswith('backbone.')]
    if key.rstrip('.') == 'backbone':  # a low rate is for weights that have been trained
        return {key: rule} if pretrained else {}
    harmless = rule.get('lr_mult', 1) == 1 and all(parameters[name].dim() == 1 for name in inside)
    if harmless or not inside or key == 'focus_weight':
        return {key: rule}
    return {name[: name.index(key) + len(key)]: rule for name in matched if name not in inside}
