"""The base class of the training Runner and the pretraining Runner."""

import multiprocessing
from functools import cached_property
from itertools import count
from typing import Any

import torch
from mmengine.logging import MMLogger
from mmengine.model import revert_sync_batchnorm
from torch import nn

from ..common import console
from ..common.devices import check_device, default_device, limit_threads
from ..upstream import cpu_ddp
from ..upstream.runner import BaseRunner


class PortableRunner(BaseRunner):
    """A Runner that works on any device and platform, and shares no state with other runs.

    It chooses the device, supports distributed runs on CPUs, and filters the console's log.
    """

    _run_numbers = count(1)

    def __init__(self, *args: Any, experiment_name: str | None = None, **kwargs: Any) -> None:
        # mmengine shares the scope, the log and the scores among runs that have the same name and
        # start in the same second, so each run gets a number.
        name = f'{experiment_name or "run"}_{next(self._run_numbers)}'
        super().__init__(*args, experiment_name=name, **kwargs)

    @cached_property
    def device(self) -> str:
        """The config's ``device``. By default a GPU if there is one, and otherwise the CPU."""
        name = self.cfg.get('device')
        return str(check_device(name)) if name else default_device()

    def setup_env(self, env_cfg: dict) -> None:
        """Set up the device, the process group and the threads, with this platform's defaults."""
        if cpu_ddp.is_cpu_distributed(self.launcher, self.device):
            cpu_ddp.start_group(self.launcher, env_cfg.get('dist_cfg', {}).get('timeout'))
        elif self.device.startswith('cuda:') and not self.distributed:
            torch.cuda.set_device(self.device)
        # mmengine's own defaults are fork and NCCL, on any platform.
        mp_cfg = {'mp_start_method': multiprocessing.get_start_method()}
        mp_cfg.update(env_cfg.get('mp_cfg', {}))
        dist_cfg = {'backend': 'nccl' if torch.distributed.is_nccl_available() else 'gloo'}
        dist_cfg.update(env_cfg.get('dist_cfg', {}))
        super().setup_env({**env_cfg, 'mp_cfg': mp_cfg, 'dist_cfg': dist_cfg})
        limit_threads()

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        """Move the model to its device, and wrap it for data parallelism if the run is distributed.

        A run of one process gets plain BatchNorm in place of SyncBN.
        """
        if cpu_ddp.is_cpu_distributed(self.launcher, self.device):
            return cpu_ddp.wrap(model, self.cfg.get('find_unused_parameters', False))
        if not self.distributed:
            return revert_sync_batchnorm(model).to(self.device)
        if not (self.cfg.get('sync_bn') and has_timm_norms(model)):
            return super().wrap_model(model_wrapper_cfg, model)
        # mmengine's conversion would drop the activation that timm keeps inside its norms.
        from timm.layers import convert_sync_batchnorm

        sync_bn = self.cfg.pop('sync_bn')
        try:
            return super().wrap_model(model_wrapper_cfg, convert_sync_batchnorm(model))
        finally:
            self.cfg.sync_bn = sync_bn

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        """Build mmengine's logger, with a filter on what reaches the console."""
        logger = super().build_logger(*args, **kwargs)
        console.filter_console(logger)
        return logger


def has_timm_norms(model: nn.Module) -> bool:
    """Return True if a model has one of timm's layers that combine a norm and an activation."""
    return any(type(module).__module__ == 'timm.layers.norm_act' for module in model.modules())
