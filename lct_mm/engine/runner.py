"""mmengine's Runner, made to refuse bad input early and to lose nothing."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.dist import barrier, is_main_process, master_only
from mmengine.hooks import CheckpointHook, Hook
from mmengine.registry import RUNNERS
from mmengine.runner import Runner
from torch import nn
from torch.utils.data import DataLoader

from ..checkpoints import metadata
from ..checkpoints.io import forget_checkpoint, read_checkpoint
from ..checkpoints.loading import load_model, transfer
from ..common import console
from ..common.config_tree import SPLITS
from ..common.devices import full_fp32
from ..common.errors import InputError, library_errors
from ..common.files import atomic_write, lock_work_dir
from ..common.process import keep_freed_memory
from ..common.progress import Progress, no_progress
from ..configuration import pretrained
from ..configuration.batch import BatchPlan, plan_batch
from ..configuration.building import build_model
from ..configuration.model_spec import to_spec
from ..configuration.reading import uses_lct_runner
from ..configuration.saved import LiteralConfig, save_config
from ..configuration.validation import check_split
from ..configuration.warm_up import has_room, shorten_warm_up
from ..models.layout import keep_channels_last
from ..teaching.dataset import taught_dataset_config
from ..teaching.hook import FeatureLossHook, count_classes
from ..upstream import iter_resume
from ..upstream.data_workers import stop_workers
from . import checks, dataloaders
from .acceleration import accelerate, batch_ssd_loss, set_training_precision
from .accumulation import accumulated_train_step
from .compilation import CompileHook
from .evaluation import speed_up_metrics
from .fused_optimizer import fuse_steps
from .hooks.checkpoint import LcTCheckpointHook
from .hooks.finite_loss import FiniteLossHook, check_weights
from .hooks.focus_log import FocusLogHook
from .hooks.memory import CpuMemoryHook
from .hooks.short_runs import FreshStatisticsHook, ShortAverageHook
from .hooks.startup import StartupHook, SyncStatisticsHook
from .hooks.time_left import TimeLeftHook
from .hooks.trained_images import TrainedImagesHook
from .portable_runner import PortableRunner
from .precision import choose_precision, wrapper_for
from .resume import apply_changed_schedule
from .ssd_decoding import speed_up_decoding
from .timetable import Timetable


def _building(section: str) -> Any:
    return library_errors(f"The config's {section} cannot be built", 'Correct it there.')


def _explained(build: Callable, section: str) -> Callable:
    """Make one of the Runner's ``build_*`` methods name the part of the config at fault."""
    return wraps(build)(_building(section)(build))


@RUNNERS.register_module()
class LcTRunner(PortableRunner):
    """Runs any OpenMMLab config. ``runner_type = 'LcTRunner'`` selects it in their tools too.

    ``resume`` and ``load_from`` mean what they do in mmengine. In addition ``resume='auto'``
    continues from the work directory if it can, and otherwise starts from ``load_from``.
    """

    build_train_loop = _explained(Runner.build_train_loop, 'train_cfg')
    build_val_loop = _explained(Runner.build_val_loop, 'val_cfg')
    build_test_loop = _explained(Runner.build_test_loop, 'test_cfg')

    #: The checkpoint that this run continues from, and the iterations that it had done.
    resumed_from: str | Path | None = None
    resumed_at = 0

    #: Reports on the long work before the first step.
    progress: Progress = staticmethod(no_progress)

    optim_wrapper: Any
    _config_saved = False
    #: The weights that a new run starts from.
    _pretrained: str | Path | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if isinstance(cfg := kwargs.get('cfg'), Config):
            kwargs['cfg'] = LiteralConfig(cfg.to_dict(), cfg.text, cfg.filename)
        super().__init__(*args, **kwargs)

    @property
    def bare_model(self) -> nn.Module:
        return self.model.module if self.distributed else self.model

    @cached_property
    def precision(self) -> str:
        """Of training."""
        return choose_precision(self.cfg, self.bare_model, self.device)

    @property
    def compiles(self) -> bool:
        """Whether the network trains under ``torch.compile``."""
        return bool(self.cfg.get('compile_network'))

    @property
    def is_fast(self) -> bool:
        """Whether the run may use the speed-ups that change rounding or random draws."""
        return bool(self.cfg.get('fast_training'))

    @property
    def corrects_short_runs(self) -> bool:
        """Whether the warm-up, BatchNorm's statistics and the EMA are fitted to a short run."""
        return bool(self.cfg.get('short_run_corrections'))

    @cached_property
    def batch_plan(self) -> BatchPlan:
        return plan_batch(self.cfg, self.world_size)

    @cached_property
    def timetable(self) -> Timetable:
        """When the run validates and saves. It is known from the ``before_train`` hooks on."""
        return Timetable(self)

    @property
    def last_checkpoint(self) -> Path | None:
        """The newest checkpoint that this run has saved or resumed from."""
        saved = self.checkpoint_hook and self.checkpoint_hook.last_ckpt
        path = saved if isinstance(saved, str) else self.resumed_from
        return Path(path) if path else None

    @property
    def checkpoint_hook(self) -> LcTCheckpointHook | None:
        return next((hook for hook in self.hooks if isinstance(hook, LcTCheckpointHook)), None)

    def scores(self, split: str) -> dict[str, float]:
        """The metrics of the latest ``'val'`` or ``'test'``."""
        return {
            name.removeprefix(f'{split}/'): float(history.current())
            for name, history in self.message_hub.log_scalars.items()
            if name.startswith(f'{split}/') and not name.endswith('time')
        }

    def train(self) -> nn.Module:
        for split in ('train', 'val'):
            check_split(self.cfg, split)
        if self.is_fast:
            accelerate(self.bare_model)
        elif (self.cfg.model.get('train_cfg') or {}).get('learn_backgrounds'):
            batch_ssd_loss(self.bare_model)
        set_training_precision(self.bare_model, self.precision)
        speed_up_decoding(self.bare_model)
        if isinstance(self.optim_wrapper, dict):
            self.optim_wrapper = wrapper_for(self.optim_wrapper, self.precision)
        plan = self.batch_plan
        if plan.passes > 1 and uses_lct_runner(self.cfg):
            self.optim_wrapper['accumulative_counts'] = plan.passes
            self.model.train_step = partial(
                accumulated_train_step, self.model.train_step, self.model, plan.size
            )
        elif uses_lct_runner(self.cfg):
            self.optim_wrapper.pop('accumulative_counts', None)
        self.register_hook(FiniteLossHook())
        self.register_hook(FocusLogHook())
        self.register_hook(SyncStatisticsHook())
        self.fresh_statistics_hook = FreshStatisticsHook(plan.size)
        self.register_hook(self.fresh_statistics_hook)
        self.register_hook(TimeLeftHook())
        if self.cfg.get('teaching'):
            self.register_hook(FeatureLossHook())
        if self.compiles:
            self.register_hook(CompileHook())
        if self.corrects_short_runs:
            self.register_hook(ShortAverageHook())
        self.register_hook(TrainedImagesHook())
        self.register_hook(StartupHook(plan), 'LOWEST')
        if self.device == 'cpu':
            self.register_hook(CpuMemoryHook(plan.size))

        if hook := self.checkpoint_hook:
            hook.attach(self)
        with lock_work_dir(hook.folder.path) if hook and is_main_process() else nullcontext():
            self._choose_start(hook)
            barrier()  # every process has chosen before any writes
            with self._stopping_workers(), keep_freed_memory():
                return super().train()

    def test(self) -> dict:
        check_split(self.cfg, 'test')
        keep_channels_last(self.bare_model)
        speed_up_decoding(self.bare_model)
        self.register_hook(TrainedImagesHook())
        with self._stopping_workers(), full_fp32(self.device):
            return super().test()

    @contextmanager
    def _stopping_workers(self) -> Iterator[None]:
        try:
            yield
        finally:
            for loop in filter(None, map(self.built_loop, SPLITS)):
                stop_workers(loop)

    # Loading

    def _choose_start(self, hook: LcTCheckpointHook | None) -> None:
        given = self.load_from if self.resume_setting is True else None
        self.resumed_from = (
            hook.folder.starting_point(self.resume_setting, given) if hook else given
        )
        if not self.resumed_from:
            self._pretrained = self.load_from or pretrained.previous_stage_checkpoint(self.cfg)
            return
        checkpoint = read_checkpoint(self.resumed_from)
        if not checkpoint.keys() >= {'meta', 'message_hub', 'optimizer'}:
            raise InputError(
                f'{self.resumed_from} holds weights but no optimiser, so it cannot be resumed. '
                'Start a new run from it with --pretrained.'
            )
        self.resumed_at = checkpoint['meta']['iter']
        # mmengine restores the seed only after the samplers have taken a new one.
        self.reseed(checkpoint['meta'].get('seed'))

    def load_or_resume(self) -> None:
        if self.has_loaded:
            return
        if self.resumed_from:
            mismatch = library_errors(
                f'{self.resumed_from} cannot be resumed with this config',
                'Use the settings that it was trained with, or start a new run with --pretrained.',
            )
            with mismatch, apply_changed_schedule(self):
                self.resume(str(self.resumed_from))
            iter_resume.skip_replay(self.train_loop)
        elif self._pretrained:
            checkpoint = read_checkpoint(self._pretrained)
            self.logger.info(transfer(self.bare_model, checkpoint, self._pretrained))
        elif self.load_from:
            self.load_checkpoint(self.load_from)
        elif self.built_loop('train') and not pretrained.has_pretrained_weights(self.cfg):
            self.logger.info('Training from scratch: no --pretrained checkpoint was given.')
        self.has_loaded = True

    def load_checkpoint(self, filename: str | Path, map_location: Any = 'cpu', **_: Any) -> dict:
        checkpoint = read_checkpoint(filename)
        forget_checkpoint()  # the hooks and the optimiser change it
        metadata.remove_config_text(checkpoint)
        load_model(self.bare_model, checkpoint, filename)  # refuse it before any hook sees it
        if loop := self.built_loop('train' if self.resumed_from else 'test'):
            checks.check_class_names(checkpoint, loop.dataloader.dataset)
        self.call_hook('after_load_checkpoint', checkpoint=checkpoint)
        if 'ema_state_dict' in checkpoint:  # the hook has swapped the raw weights in
            load_model(self.bare_model, checkpoint, filename)
        self.has_loaded = True
        self.logger.info(f'Loaded {filename}.')
        return checkpoint

    def init_model_weights(self) -> None:
        if not self.resumed_from:  # the weights that the run once started from may be gone
            super().init_model_weights()

    # Saving

    @master_only
    def save_checkpoint(
        self, out_dir: str, filename: str, *args: Any, meta: dict | None = None, **kwargs: Any
    ) -> None:
        check_weights(self.model)
        meta = dict(meta or {})
        meta[metadata.KEY] = dict(
            metadata.describe_model(self.bare_model),
            spec=to_spec(self.cfg),
            scores=meta.get(metadata.KEY, {}).get('scores', {}),
            classes=checks.dataset_classes(self.train_dataloader.dataset),
            finished=meta.get('iter', self.iter) >= self.max_iters,
        )
        if not self._config_saved:
            save_config(self.cfg, Path(self.work_dir), f'on {self.device} in {self.precision}')
            self._config_saved = True
        with atomic_write(Path(out_dir, filename)) as partial_file:
            super().save_checkpoint(out_dir, partial_file.name, *args, meta=meta, **kwargs)

    def dump_config(self) -> None:
        """Wait for the first checkpoint, so that no test or refused run replaces its config."""

    def register_hook(self, hook: Hook | dict, priority: Any = None) -> None:
        stock = ('CheckpointHook', 'mmengine.CheckpointHook', CheckpointHook)
        if isinstance(hook, dict) and hook.get('type') in stock:
            hook = {**hook, 'type': LcTCheckpointHook}
        with _building('hook'):
            super().register_hook(hook, priority)

    # Building

    def build_model(self, model: nn.Module | dict) -> nn.Module:
        return build_model(model) if isinstance(model, dict) else model

    def build_visualizer(self, visualizer: Any = None) -> Any:
        if isinstance(visualizer, dict):
            # Visualisers are shared by name, so a later run would write into an earlier one's log.
            visualizer = {**visualizer, 'name': self.experiment_name}
        return super().build_visualizer(visualizer)

    def build_dataloader(self, dataloader: DataLoader | dict, **seeding: Any) -> DataLoader:
        if isinstance(dataloader, DataLoader):
            return dataloader
        training = self.is_train_dataloader(dataloader)
        if training and uses_lct_runner(self.cfg):
            dataloader = {**dataloader, 'batch_size': self.batch_plan.total // self.world_size}
        if training and self.cfg.get('teaching'):
            classes = count_classes(self.bare_model)
            dataset = taught_dataset_config(self.cfg, classes, self.device, self.progress)
            dataloader = {**dataloader, 'dataset': dataset}
        if training and self.compiles and self.device != 'cpu':
            dataloader = dataloaders.for_a_fast_gpu(dataloader)
        with console.prints_to_log(self.logger):
            loader = dataloaders.build_loader(dataloader, training, self.is_fast, **seeding)
        checks.check_labels(self.bare_model, loader.dataset)
        if training:
            checks.check_batch_norm(self.bare_model, loader, self.batch_plan.size)
            if self.cfg.train_cfg.get('max_iters'):
                iter_resume.skip_samples(loader, self.resumed_at)
        return loader

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        with _building('optim_wrapper'):
            built = super().build_optim_wrapper(optim_wrapper)
        is_new = built is not optim_wrapper  # resuming passes the built one in again
        if is_new and (self.compiles or (self.is_fast and self.device == 'cpu')):
            fuse_steps(getattr(built, 'optimizer', None))
        return built

    def build_evaluator(self, evaluator: Any) -> Any:
        with _building('evaluator'), console.prints_to_log(self.logger):
            evaluator = super().build_evaluator(evaluator)
        evaluator.evaluate = console.prints_to_log(self.logger)(evaluator.evaluate)
        speed_up_metrics(evaluator)
        checks.limit_top_k(evaluator, self.bare_model)
        return evaluator

    def build_param_scheduler(self, scheduler: Any) -> Any:
        with _building('param_scheduler'):
            is_config = isinstance(scheduler, list) and all(isinstance(s, dict) for s in scheduler)
            if is_config and self.corrects_short_runs:
                scheduler, length = copy.deepcopy(scheduler), len(self.train_dataloader)
                if change := shorten_warm_up(scheduler, self.max_iters, length):
                    self.logger.info(change)
                scheduler = [each for each in scheduler if has_room(each, self.max_iters, length)]
            return super().build_param_scheduler(scheduler)

    def scale_lr(self, optim_wrapper: Any, auto_scale_lr: dict | None = None) -> None:
        """Apply the factor of the batch plan, which in our configs counts accumulation."""
        if (factor := self.batch_plan.lr_factor) != 1:
            for group in optim_wrapper.param_groups:
                group['lr'] *= factor
