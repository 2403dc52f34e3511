"""mmengine assumes that every process of a distributed run has a GPU."""

import torch.distributed
from mmengine.device import get_device
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from torch import nn


def applies(launcher: str) -> bool:
    return launcher == 'pytorch' and get_device() == 'cpu'


def start_group() -> None:
    """Start the process group, so that the Runner does not try to with CUDA."""
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group('gloo')


def wrap(model: nn.Module, find_unused_parameters: bool) -> nn.Module:
    """Wrap as the Runner does, but without ``device_ids`` and SyncBN, which need a GPU."""
    return MMDistributedDataParallel(
        module=revert_sync_batchnorm(model),
        broadcast_buffers=False,
        find_unused_parameters=find_unused_parameters,
    )
