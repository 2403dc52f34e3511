"""The step that ``train`` takes, and where its time goes."""

import copy
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain, repeat
from typing import Any

from mmengine import Config
from mmengine.optim import build_optim_wrapper

from ...common.console import silence
from ...configuration.validation import check_split
from ...engine.acceleration import accelerate, set_training_precision
from ...engine.compilation import CompiledNetwork
from ...engine.dataloaders import build_loader
from ...engine.fused_optimizer import fuse_steps
from ...engine.precision import choose_precision, wrapper_for
from ...upstream.dynamo import lift_recompile_limit


class TrainingStep:
    """Calls the model's own ``train_step``, with the config's optimiser, batch after batch.

    With ``real_data`` they are loaded in this process, so that the time of loading shows.
    """

    def __init__(
        self, cfg: Config, model: Any, batch: dict, device: str, real_data: bool, mode: str
    ) -> None:
        self.model, self.precision = model.train(), choose_precision(cfg, model, device)
        if mode != 'plain':
            accelerate(model)
            set_training_precision(model, self.precision)
        wrapper = wrapper_for(cfg.get('optim_wrapper') or {}, self.precision)
        wrapper.pop('accumulative_counts', None)
        with silence():
            self.optimizer = build_optim_wrapper(model, wrapper)
            self.batches = (
                _real_batches(cfg, batch) if real_data else map(copy.deepcopy, repeat(batch))
            )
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
        """Each phase but the loss, which is the rest, with an object and its method."""
        preprocessor = self.model.data_preprocessor
        parts = [part for part in self.model.children() if part is not preprocessor]
        forwards: list[tuple[Any, str]] = [(part, 'forward') for part in parts]
        if self.compiled:
            forwards = [(self.compiled, 'compiled')]
        return [
            *(('data', self, 'next_batch'), ('data', preprocessor, 'forward')),
            *(('forward', *forward) for forward in forwards),
            ('backward', self.optimizer, 'backward'),
            *(('optimiser', self.optimizer, name) for name in ('step', 'zero_grad')),
        ]


def _real_batches(cfg: Config, like: dict) -> Iterator[dict]:
    check_split(cfg, 'train')
    settings = dict(
        batch_size=len(like['inputs']), num_workers=0, drop_last=True, batch_sampler=None
    )
    return chain.from_iterable(
        repeat(build_loader({**cfg.train_dataloader, **settings}, True, True))
    )
