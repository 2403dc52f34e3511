"""Opens a trained model from a work directory, a checkpoint, or a config and a checkpoint."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
from mmengine import Config
from mmengine.logging import print_log

from ..checkpoints.io import cache_checkpoint_reads, read_checkpoint
from ..checkpoints.loading import load_model
from ..common.errors import MALFORMED_CONTENT_ERRORS, InputError, as_input_error
from ..configuration.building import build_inference_model
from ..configuration.editor import ConfigEditor
from ..configuration.image_size import input_side, set_image_size
from ..configuration.model_spec import UNKNOWN_ROOT, from_spec, read_spec
from ..configuration.overrides import apply_overrides
from ..configuration.reading import WORK_DIRS, default_work_dir, is_config, read_config
from ..configuration.saved import read_work_dir
from ..configuration.stated_settings import inherit_image_decoder
from ..tasks import get_task
from ..tasks.base import Task

#: A checkpoint, a work directory, or a config and its checkpoint.
ModelSource = str | Path | Sequence[str | Path | Config]


@dataclass(frozen=True)
class TrainedModel:
    """A model's config and checkpoint, from which the model can be built."""

    cfg: Config
    #: The checkpoint's path or URL. With None, the weights are random.
    source: str | None = None
    #: The checkpoint's content.
    checkpoint: dict[str, Any] = field(default_factory=dict)

    @property
    def task(self) -> Task:
        return get_task(self.cfg)

    def build(self) -> Any:
        """Return the model on the CPU, in evaluation mode, with all of the checkpoint's weights."""
        with self.damage_errors():
            model = build_inference_model(self.cfg)
            if self.source:
                load_model(model, self.checkpoint, self.source)
        return model

    @property
    def has_config(self) -> bool:
        """Return False if ``cfg`` has no file, as when it is made from the checkpoint alone."""
        return self.cfg.filename is not None

    def damage_errors(self) -> AbstractContextManager:
        """Return a context that reports errors of the model as a damaged checkpoint.

        This applies only if the checkpoint alone describes the model. With a config file, the
        context lets all errors pass.
        """
        return nullcontext() if self.has_config else _damage_errors(self.source)

    def require_test_set(self) -> None:
        """Raise an ``InputError`` if the test set's reader or its folder is unknown."""
        dataset = (self.cfg.get('test_dataloader') or {}).get('dataset', {})
        if not self.has_config and 'type' not in dataset:
            raise _needs_config_error(self.source, 'does not say how its test set is read')
        if dataset.get('data_root') == UNKNOWN_ROOT:
            raise InputError(f"{self.source} names no dataset's folder. Pass it as --data-root.")


def split_model(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split positional arguments into those that name a model, and the rest.

    The model is the first argument, or the first two if the first is a config.
    """
    count = 2 if is_config(words[0]) else 1
    return list(words[:count]), list(words[count:])


@cache_checkpoint_reads()
def open_model(
    model: ModelSource,
    *,
    cfg_options: Mapping[str, Any] | None = None,
    data_root: str | Path | None = None,
    image_size: int | None = None,
    allow_untrained: bool = False,
) -> TrainedModel:
    """Read a model's config and checkpoint, without building the model.

    Args:
        model: A checkpoint, a work directory, or a config and its checkpoint.
        cfg_options: Config settings to override, by their dotted paths.
        data_root: The dataset's folder, in place of the config's.
        image_size: The side of the model's input. By default, the size that it was trained at.
        allow_untrained: Accept a config without a checkpoint, whose weights will be random.
    """
    words = [model] if isinstance(model, str | Path) else list(model)
    cfg, source = _find_config_and_checkpoint(words)
    if source is None and not allow_untrained:
        raise InputError(
            f'{words[0]} is a config, and has no weights. Give its checkpoint after it, or a work '
            'directory in its place.'
        )
    checkpoint = read_checkpoint(source) if source else {}
    spec = read_spec(checkpoint, source) if source else None
    if cfg is None:
        if spec is None:
            raise _needs_config_error(source, 'does not describe its model')
        with _damage_errors(source):
            cfg = from_spec(spec, source or '')
        cfg.work_dir = str(Path(WORK_DIRS, Path(source or '').stem))
    inherit_image_decoder(cfg, (spec or {}).get('pipeline'))
    cfg.work_dir = str(default_work_dir(cfg))
    with TrainedModel(cfg, source).damage_errors():
        cfg = _set_input_size(cfg, spec or {}, image_size, source)
    opened = TrainedModel(cfg, source, checkpoint)
    if data_root and cfg.get('test_evaluator') is None:
        opened.require_test_set()
    apply_overrides(cfg, cfg_options, data_root)
    validated_side = input_side((spec or {}).get('pipeline'))
    test_side = _test_side(cfg)
    if validated_side and test_side and validated_side != test_side:
        message = (
            f'{source} was validated on images of {validated_side} pixels, '
            f'and now gets {test_side}.'
        )
        print_log(message, 'current', logging.WARNING)
    return opened


def _find_config_and_checkpoint(words: list[Any]) -> tuple[Config | None, str | None]:
    """Return the config and the checkpoint's path that a model's arguments name.

    Either is None if it is not given. A work directory gives its config and its best checkpoint.
    """
    if not words:
        raise InputError('No model is given. Give a work directory or a checkpoint.')
    first = words[0]
    second = str(words[1]) if len(words) > 1 else None
    if isinstance(first, Config):
        return first, second
    max_words = 2 if is_config(first) else 1
    if len(words) > max_words:
        raise InputError(
            f'{" ".join(map(str, words))} is more than one model. Give a work directory, a '
            'checkpoint, or a config and its checkpoint.'
        )
    if is_config(first):
        return read_config(first), second
    if not (folder := Path(first).expanduser()).is_dir():
        return None, str(first)
    cfg, checkpoints = read_work_dir(folder)
    if not (best := checkpoints.best(get_task(cfg).metric)):
        raise InputError(f'{checkpoints.path} holds no checkpoint. Train on with --resume.')
    return cfg, str(best)


def _set_input_size(
    cfg: Config, spec: Mapping, image_size: int | None, source: str | None
) -> Config:
    """Return the config rescaled to ``image_size``, or else to the size that was trained at.

    The trained size comes from ``spec``, the checkpoint's description of its model. It differs
    from the config's size if the training run had ``--image-size``.
    """
    editor = ConfigEditor(cfg)
    trained_side = spec.get('image_size')
    config_side = input_side(cfg.get('train_dataloader')) or trained_side
    if (
        trained_side
        and config_side != trained_side
        and _test_side(cfg) != input_side(spec.get('pipeline'))
    ):
        set_image_size(editor, trained_side)
        message = f'{source} was trained with --image-size {trained_side}, which applies.'
        print_log(message, 'current')
        config_side = trained_side
    if image_size:
        set_image_size(editor, image_size, config_side, trained=source is not None)
    return editor.cfg


def _test_side(cfg: Config) -> int | None:
    """Return the short side to which the test pipeline resizes images, if it sets one."""
    return input_side((cfg.get('test_dataloader') or {}).get('dataset'))


def _damage_errors(source: str | None) -> AbstractContextManager:
    """Return a context that turns a model's errors into an ``InputError`` about its checkpoint."""
    return as_input_error(
        (*MALFORMED_CONTENT_ERRORS, ArithmeticError, AssertionError, RuntimeError, cv2.error),
        f'The model that {source} describes does not run',
        'Copy the file again, or give its config before it.',
    )


def _needs_config_error(source: str | None, reason: str) -> InputError:
    """Return the error for a checkpoint that cannot be used without its config."""
    return InputError(
        f'{source} {reason}. Give its config before it, or its work directory in its place.'
    )
