"""Makes an optimiser update all its parameters in a few fused kernels."""

from typing import Any

import torch

#: PyTorch has fused kernels for these, on a CPU and on a GPU, from this version on.
FUSABLE, FIRST_VERSION = (torch.optim.Adam, torch.optim.AdamW), '2.4'


def fuse_steps(optimizer: Any) -> None:
    """Fuse the steps of Adam and AdamW. Any other optimiser, or one that chose a kernel, stays.

    mmengine gives each parameter a group of its own, and PyTorch fuses only within a group. So the
    groups with equal settings are merged for the length of each step. The scheduler and the
    checkpoints see the groups that they always did.
    """
    if type(optimizer) not in FUSABLE or torch.__version__ < FIRST_VERSION:
        return
    if any(optimizer.defaults[name] is not None for name in ('fused', 'foreach')):
        return
    own_groups: list[dict] = []

    def merge(*_: Any) -> None:
        own_groups[:] = optimizer.param_groups
        optimizer.param_groups = _merged(own_groups)
        for parameter, state in optimizer.state.items():
            if not parameter.is_cpu and state['step'].is_cpu:  # as after loading a checkpoint
                state['step'] = state['step'].to(parameter.device)

    def restore(*_: Any) -> None:
        optimizer.param_groups = list(own_groups)

    optimizer.register_step_pre_hook(merge)
    optimizer.register_step_post_hook(restore)


def _merged(groups: list[dict]) -> list[dict]:
    merged: dict[tuple, dict] = {}
    for group in groups:
        key = group['lr'], group['weight_decay'], tuple(group['betas']), group['eps']
        if key not in merged:
            merged[key] = dict(group, params=[], fused=True)
        merged[key]['params'] += group['params']
    return list(merged.values())
