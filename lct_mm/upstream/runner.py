"""Public names for the private state of mmengine's Runner."""

from pathlib import Path

from mmengine.runner import BaseLoop, Runner


class BaseRunner(Runner):
    _has_loaded: bool

    @property
    def resume_setting(self) -> bool | str:
        return self._resume

    @property
    def load_from(self) -> str | Path | None:
        return self._load_from

    @property
    def has_loaded(self) -> bool:
        return self._has_loaded

    @has_loaded.setter
    def has_loaded(self, value: bool) -> None:
        self._has_loaded = value

    def built_loop(self, split: str) -> BaseLoop | None:
        """A split's loop if it is in use. The public properties would build it."""
        loop = getattr(self, f'_{split}_loop')
        return loop if isinstance(loop, BaseLoop) else None

    def is_train_dataloader(self, dataloader: object) -> bool:
        return dataloader is self._train_dataloader

    def reseed(self, seed: int | None) -> None:
        self.set_randomness(**{**self._randomness_cfg, 'seed': seed})

    def init_model_weights(self) -> None:
        super()._init_model_weights()

    def _init_model_weights(self) -> None:
        self.init_model_weights()
