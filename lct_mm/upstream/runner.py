"""Public names for the private state of mmengine's Runner."""

from pathlib import Path

from mmengine.runner import BaseLoop, Runner


class BaseRunner(Runner):
    """mmengine's Runner, with public access to the private state that our runners need."""

    _has_loaded: bool

    @property
    def resume_setting(self) -> bool | str:
        """Return the ``resume`` value that the Runner was built with."""
        return self._resume

    @property
    def load_from(self) -> str | Path | None:
        """Return the checkpoint that the Runner was told to load, or None."""
        return self._load_from

    @property
    def has_loaded(self) -> bool:
        """Return whether the Runner has done its step of loading or resuming a checkpoint."""
        return self._has_loaded

    @has_loaded.setter
    def has_loaded(self, value: bool) -> None:
        self._has_loaded = value

    def built_loop(self, split: str) -> BaseLoop | None:
        """Return the ``'train'``, ``'val'`` or ``'test'`` loop if it has been built, else None.

        Properties such as ``train_loop`` would build the loop.
        """
        loop = getattr(self, f'_{split}_loop')
        return loop if isinstance(loop, BaseLoop) else None

    def is_train_dataloader(self, dataloader: object) -> bool:
        """Return whether this is the very object that was given as ``train_dataloader``."""
        return dataloader is self._train_dataloader

    def reseed(self, seed: int | None) -> None:
        """Seed the random generators again, keeping the other ``randomness`` settings."""
        self.set_randomness(**{**self._randomness_cfg, 'seed': seed})

    def init_model_weights(self) -> None:
        """Initialise the model's weights before training. Subclasses may override this."""
        super()._init_model_weights()

    def _init_model_weights(self) -> None:
        self.init_model_weights()
