"""The Runner of ``lct-mm train`` and ``lct-mm test``."""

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
from ..checkpoints.loading import load_for_fine_tuning, load_model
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
from ..configuration.split_checks import check_split
from ..configuration.warm_up import phase_has_room, shorten_warm_up
from ..models.layout import keep_channels_last
from ..teaching.dataset import taught_dataset_config
from ..teaching.hook import FeatureLossHook, count_classes
from ..upstream import iter_resume
from ..upstream.data_workers import stop_workers
from . import checks, dataloaders
from .acceleration import accelerate, set_training_precision, use_batched_ssd_loss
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
from .precision import choose_precision, optim_wrapper_for_precision
from .resume import apply_changed_schedule
from .ssd_decoding import speed_up_decoding
from .timetable import Timetable


def _config_errors(section: str) -> Any:
    """Return a context manager that reports a library's error as a fault in a config section."""
    return library_errors(f"The config's {section} cannot be built", 'Correct it there.')


def _with_config_errors(build: Callable, section: str) -> Callable:
    """Wrap a ``build_*`` method of the Runner, so that its errors name the config's section."""
    return wraps(build)(_config_errors(section)(build))


@RUNNERS.register_module()
class LcTRunner(PortableRunner):
    """mmengine's Runner, with early checks of the input, safe checkpoints and speed-ups.

    It runs any OpenMMLab config. ``runner_type = 'LcTRunner'`` in a config also selects it in the
    libraries' own tools. It writes checkpoints atomically, refuses to overwrite those of an earlier
    run, and stops a run that has diverged.

    ``resume`` and ``load_from`` mean what they do in mmengine. In addition ``resume='auto'``
    continues from the work directory if it can, and otherwise starts from ``load_from``.

    The config's ``precision``, ``fast_training``, ``short_run_corrections`` and ``compile_network``
    turn on the optional features. docs/training.md describes them.

    Args:
        *args: The positional arguments of ``mmengine.runner.Runner``.
        **kwargs: Its keyword arguments. :meth:`from_cfg` takes them all from a config.

    Attributes:
        resumed_from: The checkpoint that this run continues from, or None for a new run.
        resumed_at: The number of iterations that this checkpoint had done, or 0.
        progress: A function that reports the progress of long work before the first step. It takes
            the items, a title and their number, and yields the items. The default shows nothing.

    Example:
        >>> runner = lct_mm.LcTRunner.from_cfg(cfg)
        >>> runner.train()
        >>> print(runner.scores('val'), runner.last_checkpoint)
    """

    build_train_loop = _with_config_errors(Runner.build_train_loop, 'train_cfg')
    build_val_loop = _with_config_errors(Runner.build_val_loop, 'val_cfg')
    build_test_loop = _with_config_errors(Runner.build_test_loop, 'test_cfg')

    resumed_from: str | Path | None = None
    resumed_at = 0
    progress: Progress = staticmethod(no_progress)

    optim_wrapper: Any
    _config_saved = False
    #: The weights that a new run starts from.
    _pretrained: str | Path | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        cfg = kwargs.get('cfg')
        if isinstance(cfg, Config):
            kwargs['cfg'] = LiteralConfig(cfg.to_dict(), cfg.text, cfg.filename)
        super().__init__(*args, **kwargs)

    @property
    def bare_model(self) -> nn.Module:
        """The model without its distributed wrapper."""
        return self.model.module if self.distributed else self.model

    @cached_property
    def precision(self) -> str:
        """The precision of training: ``'fp32'``, ``'bf16'``, or ``'amp'`` with loss scaling."""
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
        """How the total batch is divided among the processes and the accumulated passes."""
        return plan_batch(self.cfg, self.world_size)

    @cached_property
    def timetable(self) -> Timetable:
        """The steps at which the run validates and saves. Read it only once training has begun.

        It needs the built loops, which exist from the ``before_train`` hooks on.
        """
        return Timetable(self)

    @property
    def last_checkpoint(self) -> Path | None:
        """The newest checkpoint that this run has saved or resumed from, or None."""
        saved = self.checkpoint_hook and self.checkpoint_hook.last_ckpt
        path = saved if isinstance(saved, str) else self.resumed_from
        return Path(path) if path else None

    @property
    def checkpoint_hook(self) -> LcTCheckpointHook | None:
        """The hook that saves the run's checkpoints, or None if the config has none."""
        return next((hook for hook in self.hooks if isinstance(hook, LcTCheckpointHook)), None)

    def scores(self, split: str) -> dict[str, float]:
        """Return the metrics of the latest validation or test.

        Args:
            split: ``'val'`` or ``'test'``.

        Returns:
            Each metric's value by its name, such as ``'coco/bbox_mAP'``. Timings are left out.
        """
        return {
            name.removeprefix(f'{split}/'): float(history.current())
            for name, history in self.message_hub.log_scalars.items()
            if name.startswith(f'{split}/') and not name.endswith('time')
        }

    def train(self) -> nn.Module:
        """Train the model, from its starting weights or from the checkpoint to resume.

        The checkpoints' folder is locked meanwhile, so that no other run can write to it.

        Returns:
            The trained model.

        Raises:
            InputError: If the config, the data or the checkpoint cannot be used, if the run would
                overwrite an earlier run's checkpoints, or if training diverges.
        """
        for split in ('train', 'val'):
            check_split(self.cfg, split)
        if self.is_fast:
            accelerate(self.bare_model)
        elif (self.cfg.model.get('train_cfg') or {}).get('learn_backgrounds'):
            use_batched_ssd_loss(self.bare_model)
        set_training_precision(self.bare_model, self.precision)
        speed_up_decoding(self.bare_model)
        if isinstance(self.optim_wrapper, dict):
            self.optim_wrapper = optim_wrapper_for_precision(self.optim_wrapper, self.precision)
        plan = self.batch_plan
        if plan.passes > 1 and uses_lct_runner(self.cfg):
            self.optim_wrapper['accumulative_counts'] = plan.passes
            self.model.train_step = partial(
                accumulated_train_step, self.model.train_step, self.model, plan.size
            )
        elif uses_lct_runner(self.cfg):
            self.optim_wrapper.pop('accumulative_counts', None)
        self._register_training_hooks(plan)

        hook = self.checkpoint_hook
        if hook:
            hook.attach(self)
        with lock_work_dir(hook.folder.path) if hook and is_main_process() else nullcontext():
            self._choose_start(hook)
            barrier()  # Every process must choose its checkpoint before any process writes one.
            with self._stopping_workers(), keep_freed_memory():
                return super().train()

    def _register_training_hooks(self, plan: BatchPlan) -> None:
        """Register the hooks that a training run gets in addition to its config's hooks."""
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

    def test(self) -> dict:
        """Score the model on the test split, with a GPU's TF32 turned off.

        Returns:
            Each metric's value by its name.
        """
        check_split(self.cfg, 'test')
        keep_channels_last(self.bare_model)
        speed_up_decoding(self.bare_model)
        self.register_hook(TrainedImagesHook())
        with self._stopping_workers(), full_fp32(self.device):
            return super().test()

    @contextmanager
    def _stopping_workers(self) -> Iterator[None]:
        """Stop the data workers of every built loop when the block ends, also after an error."""
        try:
            yield
        finally:
            for loop in filter(None, map(self.built_loop, SPLITS)):
                stop_workers(loop)

    # Loading

    def _choose_start(self, hook: LcTCheckpointHook | None) -> None:
        """Choose the checkpoint to resume from, or else the pretrained weights to start from.

        For a resumed run this also sets ``resumed_at``, and restores the checkpoint's seed.
        """
        given = self.load_from if self.resume_setting is True else None
        if hook:
            self.resumed_from = hook.folder.checkpoint_to_resume(self.resume_setting, given)
        else:
            self.resumed_from = given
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
        """Resume the run, or load its pretrained weights or the checkpoint to test.

        Only the first call has an effect.
        """
        if self.has_loaded:
            return
        if self.resumed_from:
            mismatch_errors = library_errors(
                f'{self.resumed_from} cannot be resumed with this config',
                'Use the settings that it was trained with, or start a new run with --pretrained.',
            )
            with mismatch_errors, apply_changed_schedule(self):
                self.resume(str(self.resumed_from))
            iter_resume.skip_replay(self.train_loop)
        elif self._pretrained:
            checkpoint = read_checkpoint(self._pretrained)
            self.logger.info(load_for_fine_tuning(self.bare_model, checkpoint, self._pretrained))
        elif self.load_from:
            self.load_checkpoint(self.load_from)
        elif self.built_loop('train') and not pretrained.has_pretrained_weights(self.cfg):
            self.logger.info('Training from scratch: no --pretrained checkpoint was given.')
        self.has_loaded = True

    def load_checkpoint(self, filename: str | Path, map_location: Any = 'cpu', **_: Any) -> dict:
        """Load a checkpoint into the model, and check that its classes are the dataset's.

        Args:
            filename: The checkpoint's path or URL, or the name of shipped or public weights.
            map_location: Ignored, as are mmengine's other options.

        Returns:
            The checkpoint, without the text of its config.
        """
        checkpoint = read_checkpoint(filename)
        forget_checkpoint()  # The hooks and the optimiser edit it, so it must not stay cached.
        metadata.remove_config_text(checkpoint)
        # Loading comes first, so that a checkpoint that does not fit never reaches a hook.
        load_model(self.bare_model, checkpoint, filename)
        if loop := self.built_loop('train' if self.resumed_from else 'test'):
            checks.check_class_names(checkpoint, loop.dataloader.dataset)
        self.call_hook('after_load_checkpoint', checkpoint=checkpoint)
        if 'ema_state_dict' in checkpoint:  # The EMA hook has swapped the raw weights in.
            load_model(self.bare_model, checkpoint, filename)
        self.has_loaded = True
        self.logger.info(f'Loaded {filename}.')
        return checkpoint

    def init_model_weights(self) -> None:
        """Initialise the model's weights, unless the run is being resumed."""
        if not self.resumed_from:  # A resumed run's pretrained file may no longer exist.
            super().init_model_weights()

    # Saving

    @master_only
    def save_checkpoint(
        self, out_dir: str, filename: str, *args: Any, meta: dict | None = None, **kwargs: Any
    ) -> None:
        """Write a checkpoint atomically, with metadata on the model, its classes and its scores.

        The first call also saves the run's config. Only the main process writes.

        Args:
            out_dir: The folder to write to.
            filename: The checkpoint's file name.
            *args: As for mmengine's ``Runner.save_checkpoint``.
            meta: More entries for the checkpoint's ``meta``.
            **kwargs: As for mmengine's ``Runner.save_checkpoint``.

        Raises:
            InputError: If the weights are not finite.
        """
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
        """Do nothing, because :meth:`save_checkpoint` saves the config with the first checkpoint.

        Saving it at the start would let a test or a refused run replace an earlier run's config.
        """

    def register_hook(self, hook: Hook | dict, priority: Any = None) -> None:
        """Register a hook. A config of mmengine's ``CheckpointHook`` gives an LcTCheckpointHook.

        Args:
            hook: The hook or its config.
            priority: A name or a number, as in mmengine. By default the hook's own priority.
        """
        stock_types = ('CheckpointHook', 'mmengine.CheckpointHook', CheckpointHook)
        if isinstance(hook, dict) and hook.get('type') in stock_types:
            hook = {**hook, 'type': LcTCheckpointHook}
        with _config_errors('hook'):
            super().register_hook(hook, priority)

    # Building

    def build_model(self, model: nn.Module | dict) -> nn.Module:
        """Build a model from its config. A model that is already built is returned as it is."""
        return build_model(model) if isinstance(model, dict) else model

    def build_visualizer(self, visualizer: Any = None) -> Any:
        """Build a visualiser from its config, under a name that only this run uses."""
        if isinstance(visualizer, dict):
            # Visualisers are shared by name, so a later run would write into an earlier one's log.
            visualizer = {**visualizer, 'name': self.experiment_name}
        return super().build_visualizer(visualizer)

    def build_dataloader(self, dataloader: DataLoader | dict, **seeding: Any) -> DataLoader:
        """Build a data loader, and check that its dataset fits the model.

        The training loader follows the batch plan, and includes any unlabelled photos. In a
        resumed run that counts iterations, its sampler skips the batches that are done.

        Args:
            dataloader: The loader's config. A loader that is already built is returned as it is.
            **seeding: The ``seed`` and ``diff_rank_seed`` of mmengine's ``build_dataloader``.
        """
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
            dataloader = dataloaders.tune_for_gpu(dataloader)
        with console.prints_to_log(self.logger):
            loader = dataloaders.build_loader(dataloader, training, self.is_fast, **seeding)
        checks.check_labels(self.bare_model, loader.dataset)
        if training:
            checks.check_batch_norm(self.bare_model, loader, self.batch_plan.size)
            if self.cfg.train_cfg.get('max_iters'):
                iter_resume.skip_samples(loader, self.resumed_at)
        return loader

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        """Build the optimiser wrapper. A compiled run, or a fast run on a CPU, gets fused Adam."""
        with _config_errors('optim_wrapper'):
            built = super().build_optim_wrapper(optim_wrapper)
        is_new = built is not optim_wrapper  # Resuming passes the built wrapper in again.
        if is_new and (self.compiles or (self.is_fast and self.device == 'cpu')):
            fuse_steps(getattr(built, 'optimizer', None))
        return built

    def build_evaluator(self, evaluator: Any) -> Any:
        """Build an evaluator that has the faster metrics, and that prints only to the log.

        Top-k accuracies that need more classes than the model has are left out.
        """
        with _config_errors('evaluator'), console.prints_to_log(self.logger):
            evaluator = super().build_evaluator(evaluator)
        evaluator.evaluate = console.prints_to_log(self.logger)(evaluator.evaluate)
        speed_up_metrics(evaluator)
        checks.limit_top_k(evaluator, self.bare_model)
        return evaluator

    def build_param_scheduler(self, scheduler: Any) -> Any:
        """Build the schedulers from their configs.

        With ``short_run_corrections``, a warm-up that is too long for the run is shortened, and the
        phases that would get too few steps are left out.
        """
        with _config_errors('param_scheduler'):
            is_config = isinstance(scheduler, list) and all(
                isinstance(phase, dict) for phase in scheduler
            )
            if is_config and self.corrects_short_runs:
                phases = copy.deepcopy(scheduler)
                epoch_length = len(self.train_dataloader)
                if change := shorten_warm_up(phases, self.max_iters, epoch_length):
                    self.logger.info(change)
                scheduler = [
                    phase for phase in phases if phase_has_room(phase, self.max_iters, epoch_length)
                ]
            return super().build_param_scheduler(scheduler)

    def scale_lr(self, optim_wrapper: Any, auto_scale_lr: dict | None = None) -> None:
        """Multiply every parameter group's learning rate by the batch plan's factor.

        In a config that selects this Runner, the factor counts gradient accumulation, which
        mmengine's own scaling does not. ``auto_scale_lr`` is ignored: the plan has read it already.
        """
        if (factor := self.batch_plan.lr_factor) != 1:
            for group in optim_wrapper.param_groups:
                group['lr'] *= factor
