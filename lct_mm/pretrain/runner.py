"""Distillation on mmengine's Runner."""

from pathlib import Path
from typing import Any

import torch
from mmengine.dist import broadcast, get_rank, master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import nn
from torch.utils.data import DataLoader

from ..checkpoints import metadata
from ..checkpoints.io import read_checkpoint
from ..common.devices import default_device
from ..common.errors import InputError, abbreviate
from ..common.files import atomic_write
from ..common.process import keep_freed_memory, usable_cores
from ..engine.acceleration import accelerate, use_fp32_layer_norms
from ..engine.hooks.checkpoint import LcTCheckpointHook
from ..engine.hooks.finite_loss import check_weights
from ..engine.portable_runner import PortableRunner
from ..upstream import iter_resume
from .budget import TimeBudgetHook
from .distiller import Distiller, MeanScores
from .options import PretrainOptions
from .photos import PhotoCrops
from .progress import BudgetLogProcessor
from .soap import Soap

#: The steps between two lines of the log, on a CPU.
LOG_INTERVAL = 20
#: The steps between two checkpoints, on a CPU.
SAVE_INTERVAL = 100
#: The fewest steps between two validations. They are never more frequent than the checkpoints.
VAL_INTERVAL = 500
#: On a GPU, the intervals of the log and of the checkpoints are this many times as long.
GPU_INTERVAL_FACTOR = 10
#: The ``max_iters`` of a run that only the clock ends, because mmengine requires a number.
UNLIMITED_STEPS = 10**9
MAX_WORKERS = 14

#: For how many seconds the other processes wait while the first one transplants on its CPU.
TRANSPLANT_TIMEOUT = 6 * 3600


class StepSeedHook(Hook):
    """Seeds PyTorch before each step, so that a resumed run draws the same random numbers."""

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        torch.manual_seed(hash((runner.seed, get_rank(), runner.iter)))


class DistillationRunner(PortableRunner):
    """Trains a :class:`Distiller` for the options' hours or steps."""

    def __init__(
        self,
        model: Distiller,
        crops: PhotoCrops,
        held_out: PhotoCrops,
        options: PretrainOptions,
        work_dir: Path,
        launcher: str,
        device: str | None,
    ) -> None:
        #: The settings that a resumed run must not change, by the flags that set them.
        self.fixed_settings = {
            'ARCH': [student.classifier.backbone.settings for student in model.students],
            '--photos, --image-size or --seed': crops.fingerprint(),
            '--feature-teacher': model.teachers.feature_channels,
            '--batch-size': options.batch_size,
            '--frozen-stages': options.frozen_stages,
        }
        self.resumed_at = 0
        self.classifiers = [student.classifier for student in model.students]
        on_cpu = (device or default_device()) == 'cpu'
        interval_factor = 1 if on_cpu else GPU_INTERVAL_FACTOR
        self.checkpoint_hook = LcTCheckpointHook(
            interval=interval_factor * SAVE_INTERVAL,
            by_epoch=False,
            max_keep_ckpts=2,
            save_param_scheduler=False,
        )
        loader = dict(batch_size=options.batch_size, collate_fn=dict(type='default_collate'))
        # On a CPU, loading is a twentieth of the work, so workers would only compete for cores.
        workers = (
            {} if on_cpu else dict(num_workers=min(usable_cores(), MAX_WORKERS), pin_memory=True)
        )
        super().__init__(
            model=model,
            work_dir=str(work_dir),
            train_dataloader=dict(
                loader,
                **workers,
                dataset=crops,
                sampler=dict(type='InfiniteSampler', shuffle=False),
            ),
            train_cfg=dict(
                by_epoch=False,
                max_iters=options.steps or UNLIMITED_STEPS,
                val_interval=max(VAL_INTERVAL, interval_factor * SAVE_INTERVAL),
            ),
            optim_wrapper=dict(optimizer=dict(type=Soap, lr=0)),
            val_dataloader=dict(
                loader, dataset=held_out, sampler=dict(type='DefaultSampler', shuffle=False)
            ),
            val_cfg={},
            val_evaluator=[MeanScores()],
            default_hooks=dict(
                logger=dict(
                    type='LoggerHook',
                    interval=interval_factor * LOG_INTERVAL,
                    log_metric_by_epoch=False,
                ),
                checkpoint=self.checkpoint_hook,
            ),
            custom_hooks=[TimeBudgetHook(options), StepSeedHook()],
            log_processor=dict(type=BudgetLogProcessor, window_size=LOG_INTERVAL),
            randomness=dict(seed=options.seed),
            launcher=launcher,
            env_cfg=dict(dist_cfg=dict(timeout=TRANSPLANT_TIMEOUT)),
            cfg=dict(device=device),
        )
        self.checkpoint_hook.attach(self)
        model.teachers.to(self.device)

    def train(self) -> nn.Module:
        for classifier in self.classifiers:
            accelerate(classifier)
            use_fp32_layer_norms(classifier)
        with keep_freed_memory():
            return super().train()

    def share_weights(self) -> None:
        """Copy the students' weights from the first process to all the others."""
        for tensor in self.model.state_dict().values():
            shared = tensor.contiguous()
            broadcast(shared)
            tensor.copy_(shared)

    def resume_from(self, path: str | Path) -> None:
        """Resume from a checkpoint, or raise an ``InputError`` if its run had other settings."""
        checkpoint = read_checkpoint(path)
        saved = metadata.read_metadata(checkpoint, path).get('pretraining', {})
        changed = [name for name, value in self.fixed_settings.items() if saved.get(name) != value]
        if changed:
            raise InputError(
                f'{path} is from a run with another {abbreviate(changed, 4)}. Repeat its command '
                'with --resume, or choose another --work-dir.'
            )
        self.resumed_at = checkpoint['meta']['iter']
        self.resume(str(path), resume_param_scheduler=False)
        iter_resume.skip_replay(self.train_loop)

    @master_only
    def save_checkpoint(
        self, out_dir: str, filename: str, *args: Any, meta: dict, **kwargs: Any
    ) -> None:
        """Check that the weights are finite, and save them atomically with the fixed settings."""
        check_weights(self.model)
        meta[metadata.KEY] = dict(
            format_version=metadata.FORMAT_VERSION, pretraining=self.fixed_settings
        )
        with atomic_write(Path(out_dir, filename)) as partial_file:
            super().save_checkpoint(out_dir, partial_file.name, *args, meta=meta, **kwargs)

    def build_dataloader(self, dataloader: dict, **seeding: Any) -> DataLoader:
        """Build a data loader. A resumed run's training loader skips the crops that are done."""
        loader = super().build_dataloader(dataloader, **seeding)
        iter_resume.skip_samples(loader, self.resumed_at)
        return loader
