"""Distributed training on CPUs. mmengine assumes that every process has a GPU."""

import atexit
import os
import subprocess
import time
from datetime import timedelta

import torch.distributed
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from torch import nn


def is_cpu_distributed(launcher: str, device: str) -> bool:
    """Return whether the run is distributed over CPUs, and so needs this module's functions."""
    return launcher in ('pytorch', 'slurm') and device == 'cpu'


def start_group(launcher: str, timeout_seconds: int | None) -> None:
    """Start a gloo process group unless one exists, so that the Runner does not start CUDA's."""
    if torch.distributed.is_initialized():
        return
    if launcher == 'slurm':
        env = os.environ
        env.update(RANK=env['SLURM_PROCID'], WORLD_SIZE=env['SLURM_NTASKS'])
        env.setdefault('MASTER_PORT', '29500')
        if 'MASTER_ADDR' not in env:
            nodes = ['scontrol', 'show', 'hostname', env['SLURM_NODELIST']]
            env['MASTER_ADDR'] = subprocess.check_output(nodes, text=True).split()[0]
    torch.distributed.init_process_group('gloo', timeout=timedelta(seconds=timeout_seconds or 1800))
    # A gloo thread that still waits for the GIL when Python shuts down aborts the process.
    # `destroy_process_group` does not prevent that, so leave the threads time to finish.
    atexit.register(time.sleep, 0.2)


def wrap(model: nn.Module, find_unused_parameters: bool) -> nn.Module:
    """Wrap the model for distributed training without ``device_ids`` or SyncBN, which need GPUs."""
    return MMDistributedDataParallel(
        module=revert_sync_batchnorm(model),
        broadcast_buffers=False,
        find_unused_parameters=find_unused_parameters,
    )
