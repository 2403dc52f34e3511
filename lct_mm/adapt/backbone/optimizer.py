"""The optimiser, and the rules that give parameters their own learning rate and decay."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from ...common.errors import InputError
from ...configuration.editor import ConfigEditor
from ...configuration.learning_rate import CUSTOM_RULES, OPTIMIZER
from ...configuration.reading import paper_config
from ...configuration.start import Start, apply_learning_rate
from ...tasks import CLASSIFICATION, get_task

WRAPPER, RULES = ('optim_wrapper',), ('optim_wrapper', 'paramwise_cfg')
LAYER_DECAY_KEYS = ('decay_rate', 'decay_type', 'num_layers', 'layer_decay_rate')


def use_adamw(editor: ConfigEditor, start: Start) -> None:
    """Give a config the paper's optimiser for the task, at the chosen learning rate."""
    old = editor.get(OPTIMIZER)
    if not (isinstance(old, Mapping) and old.get('lr')):
        raise InputError(
            'This config has no single optimiser and learning rate. Pass --keep-optimizer.'
        )
    paper = paper_config(get_task(editor.cfg)).optim_wrapper.optimizer
    editor.set(OPTIMIZER, dict(paper, lr=old['lr']), "the paper's")
    apply_learning_rate(editor, start)
    for name in ('norm_decay_mult', 'bias_decay_mult'):
        editor.set((*RULES, name), 0.0, 'as in our own configs, this is not decayed')


def rewrite_rules(editor: ConfigEditor, model: nn.Module, pretrained: bool) -> None:
    """Keep each rule's effect outside the backbone, and its accidents out of the new one."""
    constructor = str(editor.get((*WRAPPER, 'constructor')))
    # Only mmpretrain's asks the backbone for its depths.
    if 'Decay' in constructor and not (pretrained and get_task(editor.cfg) is CLASSIFICATION):
        reason = 'layer-wise decay ' + (
            'knows only the old backbone' if pretrained else 'would hold random layers still'
        )
        editor.set((*WRAPPER, 'constructor'), 'DefaultOptimWrapperConstructor', reason)
        rules = editor.get(RULES) or {}
        editor.set(RULES, {k: v for k, v in rules.items() if k not in LAYER_DECAY_KEYS}, reason)

    parameters = dict(model.named_parameters())
    old, new = editor.get(CUSTOM_RULES) or {}, {}
    for key, rule in old.items():
        new.update(_rewritten(key, rule, parameters, pretrained))
    if new != old:
        reason = 'they match by substring, and were written for the old backbone and its weights'
        editor.set(CUSTOM_RULES, new, reason)
    if any('focus_weight' in name for name in parameters):
        reason = 'decay would wear the focus groups down'
        editor.set((*CUSTOM_RULES, 'focus_weight'), dict(decay_mult=0.0), reason)


def _rewritten(
    key: str, rule: Mapping, parameters: Mapping[str, nn.Parameter], pretrained: bool
) -> dict[str, Any]:
    matched = [name for name in parameters if key in name]
    inside = [name for name in matched if name.startswith('backbone.')]
    if key.rstrip('.') == 'backbone':  # a low learning rate is for weights that have been trained
        return {key: rule} if pretrained else {}
    harmless = rule.get('lr_mult', 1) == 1 and all(parameters[name].dim() == 1 for name in inside)
    if harmless or not inside or key == 'focus_weight':
        return {key: rule}
    return {name[: name.index(key) + len(key)]: rule for name in matched if name not in inside}
