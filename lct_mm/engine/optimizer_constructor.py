"""Builds an optimiser in which ``lr_mult`` does not change a parameter's weight decay."""

from typing import Any

from mmengine.optim import DefaultOptimWrapperConstructor
from mmengine.registry import OPTIM_WRAPPER_CONSTRUCTORS
from torch import nn

from ..common.console import silence


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class LcTOptimWrapperConstructor(DefaultOptimWrapperConstructor):
    """mmengine's default constructor, except that the decay rules also apply under custom keys.

    mmengine ignores ``norm_decay_mult``, ``bias_decay_mult`` and the similar rules for a parameter
    that matches one of ``custom_keys``. So giving a head an ``lr_mult`` would also decay its norms
    and biases. Here the rules still apply, unless the matching key has its own ``decay_mult``.

    Args:
        optim_wrapper_cfg: The config of the optimiser wrapper, with its ``optimizer``.
        paramwise_cfg: The per-parameter rules, as for ``DefaultOptimWrapperConstructor``.

    Example:
        >>> optim_wrapper = dict(
        ...     constructor='LcTOptimWrapperConstructor',
        ...     optimizer=dict(type='AdamW', lr=5e-4, weight_decay=0.05),
        ...     paramwise_cfg=dict(norm_decay_mult=0, custom_keys=dict(neck=dict(lr_mult=4))),
        ... )
    """

    paramwise_cfg: dict[str, Any]

    def add_params(self, params: list[dict], module: nn.Module, *args: Any, **kwargs: Any) -> None:
        """Append a group for each of ``module``'s parameters to ``params``."""

        def default_groups(paramwise_cfg: dict[str, Any]) -> list[dict]:
            wrapper = dict(optimizer=self.optimizer_cfg)
            groups: list[dict] = []
            DefaultOptimWrapperConstructor(wrapper, paramwise_cfg).add_params(groups, module)
            return groups

        with silence():
            groups_without_keys = default_groups({**self.paramwise_cfg, 'custom_keys': {}})
        for group, group_without_keys in zip(
            default_groups(self.paramwise_cfg), groups_without_keys, strict=True
        ):
            if 'weight_decay' in group_without_keys and 'decay_mult' not in group:
                group['weight_decay'] = group_without_keys['weight_decay']
            params.append(group)
