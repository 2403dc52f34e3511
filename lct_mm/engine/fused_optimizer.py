"""Makes an optimiser update all its parameters in a few fused kernels."""

from typing import Any

import torch

#: The optimisers for which PyTorch has fused kernels.
FUSABLE_OPTIMIZERS = (torch.optim.Adam, torch.optim.AdamW)
#: The first version of PyTorch that has those kernels on both a CPU and a GPU.
MIN_TORCH_VERSION = '2.4'


def fuse_steps(optimizer: Any) -> None:
    """Make an Adam or AdamW optimiser use PyTorch's fused kernels.

    Nothing changes for another optimiser, for one whose config sets ``fused`` or ``foreach``, or on
    a PyTorch that is too old.

    mmengine gives each parameter a group of its own, and PyTorch fuses only within a group. So the
    groups with equal settings are merged before each step and restored after it. The scheduler and
    the checkpoints see only the original groups.
    """
    if type(optimizer) not in FUSABLE_OPTIMIZERS or torch.__version__ < MIN_TORCH_VERSION:
        return
    if any(optimizer.defaults[name] is not None for name in ('fused', 'foreach')):
        return
    original_groups: list[dict] = []

    def merge(*_: Any) -> None:
        original_groups[:] = optimizer.param_groups
        optimizer.param_groups = _merge_groups(original_groups)
        for parameter, state in optimizer.state.items():
            # Loading a checkpoint leaves the step counters on the CPU.
            if not parameter.is_cpu and state['step'].is_cpu:
                state['step'] = state['step'].to(parameter.device)

    def restore(*_: Any) -> None:
        optimizer.param_groups = list(original_groups)

    optimizer.register_step_pre_hook(merge)
    optimizer.register_step_post_hook(restore)


def _merge_groups(groups: list[dict]) -> list[dict]:
    """Return one fused parameter group for each distinct lr, weight decay, betas and eps."""
    merged: dict[tuple, dict] = {}
    for group in groups:
        key = group['lr'], group['weight_decay'], tuple(group['betas']), group['eps']
        if key not in merged:
            merged[key] = dict(group, params=[], fused=True)
        merged[key]['params'] += group['params']
    return list(merged.values())
