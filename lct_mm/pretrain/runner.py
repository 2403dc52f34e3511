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
from ..engine.acceleration import accelerate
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

#: In steps on a CPU. A GPU takes so many times as many.
LOG_INTERVAL, SAVE_INTERVAL, VAL_INTERVAL, GPU_FACTOR = 20, 100, 500, 10
#: mmengine wants a number of steps, also where the clock ends the run.
ENDLESS = 10**9
MAX_WORKERS = 14

#: For how many seconds the other processes wait while the first one transplants on its CPU.
TRANSPLANT_TIMEOUT = 6 * 3600


class StepSeedHook(Hook):
    """Gives each step random numbers of its own, so that a resumed run draws the same."""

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
        #: What a resumed run must share with the run that it continues.
        self.identity = {
            'ARCH': [each.classifier.backbone.settings for each in model.students],
            '--photos, --image-size or --seed': crops.fingerprint(),
            '--feature-teacher': model.teachers.feature_channels,
            '--batch-size': options.batch_size,
            '--frozen-stages': options.frozen_stages,
        }
        self.resumed_at, self.classifiers = 0, [each.classifier for each in model.students]
        on_cpu = (device or default_device()) == 'cpu'
        pace = 1 if on_cpu else GPU_FACTOR
        self.checkpoint_hook = LcTCheckpointHook(
            interval=pace * SAVE_INTERVAL,
            by_epoch=False,
            max_keep_ckpts=2,
            save_param_scheduler=False,
        )
        loader = dict(batch_size=options.batch_size, collate_fn=dict(type='default_collate'))
        # On a CPU, loading is a twentieth of the work and would only compete with it.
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
                max_iters=options.steps or ENDLESS,
                val_interval=max(VAL_INTERVAL, pace * SAVE_INTERVAL),
            ),
            optim_wrapper=dict(optimizer=dict(type=Soap, lr=0)),
            val_dataloader=dict(
                loader, dataset=held_out, sampler=dict(type='DefaultSampler', shuffle=False)
            ),
            val_cfg={},
            val_evaluator=[MeanScores()],
            default_hooks=dict(
                logger=dict(
                    type='LoggerHook', interval=pace * LOG_INTERVAL, log_metric_by_epoch=False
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
        with keep_freed_memory():
            return super().train()

    def share_weights(self) -> None:
        """Give every process the students of the first process."""
        for tensor in self.model.state_dict().values():
            broadcast(shared := tensor.contiguous())
            tensor.copy_(shared)

    def resume_from(self, path: str | Path) -> None:
        checkpoint = read_checkpoint(path)
        theirs = metadata.read_metadata(checkpoint, path).get('pretraining', {})
        if changed := [name for name, ours in self.identity.items() if theirs.get(name) != ours]:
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
        check_weights(self.model)
        meta[metadata.KEY] = dict(format_version=metadata.FORMAT_VERSION, pretraining=self.identity)
        with atomic_write(Path(out_dir, filename)) as partial:
            super().save_checkpoint(out_dir, partial.name, *args, meta=meta, **kwargs)

    def build_dataloader(self, dataloader: dict, **seeding: Any) -> DataLoader:
        loader = super().build_dataloader(dataloader, **seeding)
        iter_resume.skip_samples(loader, self.resumed_at)
        return loader
