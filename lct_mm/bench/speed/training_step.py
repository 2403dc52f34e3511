"""One training step as ``lct-mm train`` takes it, for timing."""

import copy
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain, repeat
from typing import Any

from mmengine import Config
from mmengine.optim import build_optim_wrapper

from ...common.console import silence
from ...configuration.split_checks import check_split
from ...engine.acceleration import accelerate, set_training_precision
from ...engine.compilation import CompiledNetwork
from ...engine.dataloaders import build_loader
from ...engine.fused_optimizer import fuse_steps
from ...engine.precision import choose_precision, optim_wrapper_for_precision
from ...upstream.dynamo import lift_recompile_limit


class TrainingStep:
    """A callable that runs the model's ``train_step`` on the next batch.

    Args:
        cfg: The config, for its optimiser, precision and dataset. Gradients are not accumulated.
        model: The built model, which is changed and trained in place.
        batch: The dummy batch of every step. With ``real_data``, only its size is used.
        device: The device that the model is on.
        real_data: Whether to load the config's training set. That is done in this process, so that
            the loading time is measured.
        mode: ``'plain'``, ``'eager'``, ``'compiled'`` or ``'graphs'``.
    """

    def __init__(
        self, cfg: Config, model: Any, batch: dict, device: str, real_data: bool, mode: str
    ) -> None:
        self.model = model.train()
        self.precision = choose_precision(cfg, model, device)
        if mode != 'plain':
            accelerate(model)
            set_training_precision(model, self.precision)
        wrapper = optim_wrapper_for_precision(cfg.get('optim_wrapper') or {}, self.precision)
        wrapper.pop('accumulative_counts', None)
        with silence():
            self.optimizer = build_optim_wrapper(model, wrapper)
            if real_data:
                self.batches = _real_batches(cfg, batch_size=len(batch['inputs']))
            else:
                self.batches = map(copy.deepcopy, repeat(batch))
        self.compiled = None
        if mode in ('compiled', 'graphs'):
            lift_recompile_limit()
            self.compiled = CompiledNetwork(model, cuda_graphs=mode == 'graphs')
        if self.compiled or (mode, device) == ('eager', 'cpu'):
            fuse_steps(self.optimizer.optimizer)

    def __call__(self) -> None:
        with self.compiled.in_use() if self.compiled else nullcontext():
            self.model.train_step(self.next_batch(), self.optimizer)

    def next_batch(self) -> dict:
        return next(self.batches)

    def methods_by_phase(self) -> list[tuple[str, Any, str]]:
        """Return the methods to time, each as (phase, object, method name).

        The loss has no method of its own. Its time is what remains of the step.
        """
        preprocessor = self.model.data_preprocessor
        parts = [part for part in self.model.children() if part is not preprocessor]
        forwards: list[tuple[Any, str]] = [(part, 'forward') for part in parts]
        if self.compiled:
            forwards = [(self.compiled, 'compiled')]
        return [
            ('data', self, 'next_batch'),
            ('data', preprocessor, 'forward'),
            *[('forward', owner, method) for owner, method in forwards],
            ('backward', self.optimizer, 'backward'),
            ('optimiser', self.optimizer, 'step'),
            ('optimiser', self.optimizer, 'zero_grad'),
        ]


def _real_batches(cfg: Config, batch_size: int) -> Iterator[dict]:
    """Return an endless iterator over the config's training batches, loaded in this process."""
    check_split(cfg, 'train')
    settings = dict(batch_size=batch_size, num_workers=0, drop_last=True, batch_sampler=None)
    loader = build_loader({**cfg.train_dataloader, **settings}, training=True, fast=True)
    return chain.from_iterable(repeat(loader))
