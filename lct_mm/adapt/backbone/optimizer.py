"""Adapts the optimiser, and its per-parameter learning rates and decay, to a new backbone."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from ...common.errors import InputError
from ...configuration.editor import ConfigEditor
from ...configuration.learning_rate import CUSTOM_KEYS, OPTIMIZER
from ...configuration.reading import paper_config
from ...configuration.start import Start, apply_learning_rate
from ...tasks import get_task

WRAPPER = ('optim_wrapper',)
PARAMWISE_CFG = ('optim_wrapper', 'paramwise_cfg')
#: The settings in ``paramwise_cfg`` that only layer-wise learning rate decay reads.
LAYER_DECAY_KEYS = ('decay_rate', 'decay_type', 'num_layers', 'layer_decay_rate')


def use_adamw(editor: ConfigEditor, start: Start) -> None:
    """Replace the optimiser by the paper's AdamW for the task, at the learning rate of ``start``.

    Norm layers and biases get no weight decay. If ``start`` has no learning rate, the config's
    own is kept.
    """
    old = editor.get(OPTIMIZER)
    if not (isinstance(old, Mapping) and old.get('lr')):
        raise InputError(
            'This config has no single optimiser and learning rate. Pass --keep-optimizer.'
        )
    paper = paper_config(get_task(editor.cfg)).optim_wrapper.optimizer
    editor.set(OPTIMIZER, dict(paper, lr=old['lr']), "the paper's optimiser")
    apply_learning_rate(editor, start)
    for name in ('norm_decay_mult', 'bias_decay_mult'):
        editor.set((*PARAMWISE_CFG, name), 0.0, 'as in our own configs, this is not decayed')


def rewrite_paramwise_rules(editor: ConfigEditor, model: nn.Module, pretrained: bool) -> None:
    """Adapt the optimiser's ``paramwise_cfg`` to the new backbone.

    Each of the ``custom_keys`` keeps its effect outside the backbone, and is kept from matching
    the new backbone's parameters by accident. Layer-wise decay is removed where it cannot work,
    and the focus groups' weights are excluded from weight decay.

    Args:
        editor: The editor of the config.
        model: The model with the new backbone.
        pretrained: Whether the new backbone starts from pretrained weights.
    """
    has_layer_decay = 'Decay' in str(editor.get((*WRAPPER, 'constructor')))
    if has_layer_decay and not (pretrained and get_task(editor.cfg).supports_layer_decay):
        if pretrained:
            reason = 'layer-wise decay knows only the old backbone'
        else:
            reason = 'layer-wise decay would keep random layers from learning'
        editor.set((*WRAPPER, 'constructor'), 'DefaultOptimWrapperConstructor', reason)
        paramwise_cfg = editor.get(PARAMWISE_CFG) or {}
        kept = {key: value for key, value in paramwise_cfg.items() if key not in LAYER_DECAY_KEYS}
        editor.set(PARAMWISE_CFG, kept, reason)

    parameters = dict(model.named_parameters())
    old_rules = editor.get(CUSTOM_KEYS) or {}
    new_rules: dict[str, Any] = {}
    for key, rule in old_rules.items():
        new_rules.update(_replacement_rules(key, rule, parameters, pretrained))
    if new_rules != old_rules:
        reason = 'they match by substring, and were written for the old backbone and its weights'
        editor.set(CUSTOM_KEYS, new_rules, reason)
    if any('focus_weight' in name for name in parameters):
        reason = "weight decay would shrink the focus groups' weights"
        editor.set((*CUSTOM_KEYS, 'focus_weight'), dict(decay_mult=0.0), reason)


def _replacement_rules(
    key: str, rule: Mapping, parameters: Mapping[str, nn.Parameter], pretrained: bool
) -> dict[str, Any]:
    """Return the entries of ``custom_keys`` that replace one entry, after the backbone's swap.

    A rule for the whole backbone stays only if that is pretrained. A key that matches the new
    backbone's parameters by accident becomes longer keys, which match only the other parameters.
    """
    if key.rstrip('.') == 'backbone':
        # Such a rule lowers the learning rate, which suits only pretrained weights.
        return {key: rule} if pretrained else {}
    matched = [name for name in parameters if key in name]
    in_backbone = [name for name in matched if name.startswith('backbone.')]
    # It does no harm to change only the weight decay of norm layers and biases.
    only_vectors = all(parameters[name].dim() == 1 for name in in_backbone)
    is_harmless = rule.get('lr_mult', 1) == 1 and only_vectors
    if is_harmless or not in_backbone or key == 'focus_weight':
        return {key: rule}
    # Each new key is a parameter's name, from its start up to the end of the old key.
    return {name[: name.index(key) + len(key)]: rule for name in matched if name not in in_backbone}
