"""Hooks that run just before the first step, and before each validation."""

import os
from pathlib import Path

import torch
from mmengine.dist import broadcast
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...common.errors import InputError
from ...configuration.batch import BatchPlan


class StartupHook(Hook):
    """Checks and logs the run's settings, and validates if a resumed step was due a validation.

    A checkpoint is saved before its validation, so a run may have been killed between the two.
    """

    def __init__(self, plan: BatchPlan) -> None:
        self.plan = plan

    def before_train(self, runner: Runner) -> None:
        """Check the run's length, log its hardware and batch, and run a validation that is due."""
        if runner.max_iters < 1:
            raise InputError('There is no step to take. Raise train_cfg.max_epochs or max_iters.')
        loop, plan = runner.train_loop, self.plan
        if runner.val_loop is not None and loop.val_interval < 1:
            raise InputError('train_cfg.val_interval must be at least 1. Raise it.')
        gpus_restricted = 'CUDA_VISIBLE_DEVICES' in os.environ
        if not torch.cuda.is_available() and Path('/dev/nvidia0').exists() and not gpus_restricted:
            runner.logger.warning(
                'This machine has an NVIDIA GPU that PyTorch cannot use. '
                'Install a PyTorch built for its driver (see docs/install.md).'
            )
        runner.logger.info(
            f'Training on {runner.device} in {runner.precision}, with {torch.get_num_threads()} '
            f'threads and {loop.dataloader.num_workers} data workers: '
            f'{len(loop.dataloader.dataset):,} images, {runner.max_iters:,} iterations. '
            f'The log is {runner.logger.log_file}'
        )
        if not runner.is_fast:
            runner.logger.info(
                'The speed-ups are only those that give the same results: '
                "mmseg's crop, packed batches, SSD's decoding and COCO's scoring."
            )
        if lr := runner.cfg.optim_wrapper.get('optimizer', {}).get('lr'):
            runner.logger.info(
                f'Total batch {plan.total} ({plan.size} at a time × {plan.passes} accumulated × '
                f'{plan.processes} in parallel), learning rate {lr * plan.lr_factor:.4g}.'
            )
        if min(runner.iter, runner.max_iters) in runner.timetable.validation_steps:
            runner.val_loop.run()


class SyncStatisticsHook(Hook):
    """Copies the first process's buffers to all the processes before each validation.

    The scores then belong to the BatchNorm statistics that the checkpoint holds.
    """

    def before_val(self, runner: Runner) -> None:
        """Copy the first process's buffers, also those of the EMA models, to all processes."""
        for model in (runner.model, *runner.timetable.ema_models):
            for buffer in model.buffers():
                broadcast(buffer)
