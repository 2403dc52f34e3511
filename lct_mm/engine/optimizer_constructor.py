"""Builds an optimiser in which a part's own learning rate leaves its weight decay as it was."""

from typing import Any

from mmengine.optim import DefaultOptimWrapperConstructor
from mmengine.registry import OPTIM_WRAPPER_CONSTRUCTORS
from torch import nn

from ..common.console import silence


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class LcTOptimWrapperConstructor(DefaultOptimWrapperConstructor):
    """mmengine's default constructor, with its arguments.

    mmengine skips ``norm_decay_mult`` and its like for a parameter that matches one of
    ``custom_keys``. Here they apply unless that key has a ``decay_mult`` of its own.
    """

    paramwise_cfg: dict[str, Any]

    def add_params(self, params: list[dict], module: nn.Module, *args: Any, **kwargs: Any) -> None:
        def groups(paramwise_cfg: dict[str, Any]) -> list[dict]:
            wrapper = dict(optimizer=self.optimizer_cfg)
            found: list[dict] = []
            DefaultOptimWrapperConstructor(wrapper, paramwise_cfg).add_params(found, module)
            return found

        with silence():
            without_keys = groups({**self.paramwise_cfg, 'custom_keys': {}})
        for group, usual in zip(groups(self.paramwise_cfg), without_keys, strict=True):
            if 'weight_decay' in usual and 'decay_mult' not in group:
                group['weight_decay'] = usual['weight_decay']
            params.append(group)
