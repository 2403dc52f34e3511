"""mmengine's Runner, made to refuse bad input early and to lose nothing."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from pathlib import Path
from typing import Any

from mmengine.device import get_device
from mmengine.dist import barrier, is_main_process, master_only
from mmengine.hooks import CheckpointHook, Hook
from mmengine.logging import MMLogger
from mmengine.registry import RUNNERS
from mmengine.runner import Runner
from torch import nn
from torch.utils.data import DataLoader

from ..errors import InputError, blame
from ..models.weights import load_model, read_checkpoint, transfer
from ..upstream import cpu_ddp
from . import console, loaders
from .checkpoints import LcTCheckpointHook
from .config import walk
from .divergence import FiniteLossHook, check_weights
from .files import claimed, written_whole
from .memory import CpuMemoryHook
from .model import build_model, check_class_count, check_class_names
from .start import StartHook


def _explained(build: Callable, section: str) -> Callable:
    """Make one of the Runner's ``build_*`` methods name the part of the config at fault."""

    @wraps(build)
    def explained(*args: Any, **kwargs: Any) -> Any:
        with blame(f"The config's {section} cannot be built", 'Correct it there.'):
            return build(*args, **kwargs)

    return explained


@RUNNERS.register_module()
class LcTRunner(Runner):
    """Runs any OpenMMLab config. ``runner_type = 'LcTRunner'`` selects it in their tools too.

    ``resume`` and ``load_from`` mean what they do in mmengine. In addition ``resume='auto'``
    continues from the work directory if it can, and otherwise starts from ``load_from``.
    """

    build_optim_wrapper = _explained(Runner.build_optim_wrapper, 'optim_wrapper')
    build_param_scheduler = _explained(Runner.build_param_scheduler, 'param_scheduler')
    build_train_loop = _explained(Runner.build_train_loop, 'train_cfg')
    build_val_loop = _explained(Runner.build_val_loop, 'val_cfg')
    build_test_loop = _explained(Runner.build_test_loop, 'test_cfg')

    #: The checkpoint that this run continues from.
    resumed_from: Path | None = None
    _has_loaded: bool

    @property
    def bare_model(self) -> nn.Module:
        return self.model.module if self.distributed else self.model

    @property
    def last_scores(self) -> dict[str, float]:
        """The metrics of the latest validation."""
        return {
            name.removeprefix('val/'): history.current()
            for name, history in self.message_hub.log_scalars.items()
            if name.startswith('val/') and not name.endswith('time')
        }

    def train(self) -> nn.Module:
        for split in ('train', 'val'):
            loaders.check_split(self.cfg, split)
        keeper = next((hook for hook in self.hooks if isinstance(hook, LcTCheckpointHook)), None)
        given = Path(self._load_from) if self._resume is True and self._load_from else None
        self.register_hook(FiniteLossHook())
        self.register_hook(StartHook(), 'LOWEST')
        if get_device() == 'cpu':
            self.register_hook(CpuMemoryHook())
        with claimed(keeper.folder(self)) if keeper and is_main_process() else nullcontext():
            self.resumed_from = (
                keeper.starting_point(self, bool(self._resume), given) if keeper else given
            )
            barrier()  # every process has chosen before any writes
            return super().train()

    def test(self) -> dict:
        loaders.check_split(self.cfg, 'test')
        return super().test()

    # Loading

    def load_or_resume(self) -> None:
        if self._has_loaded:
            return
        training = hasattr(self._train_loop, 'run')  # it is still a dict in a test
        if self.resumed_from:
            self.resume(str(self.resumed_from))
        elif self._load_from and training:
            checkpoint = read_checkpoint(self._load_from)
            self.logger.info(transfer(self.bare_model, checkpoint, self._load_from))
        elif self._load_from:
            check_class_names(self.load_checkpoint(self._load_from), self.test_dataloader.dataset)
        elif training and not any(map(_names_weights, walk(self.cfg.get('model')))):
            self.logger.info('Training from scratch: no --pretrained checkpoint was given.')
        self._has_loaded = True

    def load_checkpoint(self, filename: str, map_location: Any = 'cpu', **_: Any) -> dict:
        checkpoint = read_checkpoint(filename)
        checkpoint.get('meta', {}).pop('config', None)  # `Runner.resume` would run it as Python
        if self.resumed_from:
            if not checkpoint.keys() >= {'meta', 'message_hub', 'optimizer'}:
                raise InputError(
                    f'{filename} holds weights but no optimiser, so it cannot be resumed. '
                    'Start a new run from it with --pretrained.'
                )
            check_class_names(checkpoint, self.train_dataloader.dataset)
        self.call_hook('after_load_checkpoint', checkpoint=checkpoint)
        load_model(self.bare_model, checkpoint, filename)
        self._has_loaded = True
        self.logger.info(f'Loaded {filename}.')
        return checkpoint

    def _init_model_weights(self) -> None:
        if not self.resumed_from:  # the weights that the run once started from may be gone
            super()._init_model_weights()

    # Saving

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        check_weights(self.model)
        with written_whole(Path(out_dir, filename)) as partial:
            super().save_checkpoint(out_dir, partial.name, *args, **kwargs)
        record = Path(self.work_dir, Path(self.cfg.filename or 'config.py').name)
        if not record.exists():
            with written_whole(record) as partial:
                partial.write_text(self.cfg.pretty_text, 'utf-8')

    def dump_config(self) -> None:
        """Wait for the first checkpoint, so that no later run or test replaces its config."""

    def register_hook(self, hook: Hook | dict, priority: Any = None) -> None:
        stock = ('CheckpointHook', 'mmengine.CheckpointHook', CheckpointHook)
        if isinstance(hook, dict) and hook.get('type') in stock:
            hook = {**hook, 'type': LcTCheckpointHook}
        with blame("One of the config's hooks cannot be built", 'Correct it there.'):
            super().register_hook(hook, priority)

    # Building

    def build_model(self, model: nn.Module | dict) -> nn.Module:
        return build_model(model) if isinstance(model, dict) else model

    def setup_env(self, env_cfg: dict) -> None:
        if cpu_ddp.applies(self.launcher):
            cpu_ddp.start_group()
        super().setup_env(env_cfg)

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        if cpu_ddp.applies(self.launcher):
            return cpu_ddp.wrap(model, self.cfg.get('find_unused_parameters', False))
        return super().wrap_model(model_wrapper_cfg, model)

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        console.quieten(logger)
        return logger

    def build_visualizer(self, visualizer: Any = None) -> Any:
        if isinstance(visualizer, dict):
            # Visualisers are shared by name, so a later run would write into an earlier one's log.
            visualizer = {**visualizer, 'name': self.log_dir}
        return super().build_visualizer(visualizer)

    def build_dataloader(self, dataloader: DataLoader | dict, **seeding: Any) -> DataLoader:
        if isinstance(dataloader, DataLoader):
            return dataloader
        with console.prints_to_log(self.logger):
            loader = loaders.build_loader(
                dataloader, dataloader is self._train_dataloader, **seeding
            )
        check_class_count(self.bare_model, loader.dataset)
        return loader

    def build_evaluator(self, evaluator: Any) -> Any:
        quiet = console.prints_to_log
        with (
            blame("The config's evaluator cannot be built", 'Correct it there.'),
            quiet(self.logger),
        ):
            evaluator = super().build_evaluator(evaluator)
        evaluator.evaluate = quiet(self.logger)(evaluator.evaluate)
        return evaluator


def _names_weights(node: dict) -> bool:
    return node.get('type') == 'Pretrained' or bool(node.get('pretrained'))
