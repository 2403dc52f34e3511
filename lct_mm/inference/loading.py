"""The one way to a trained model: a work directory, a checkpoint, or one with its config."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
from mmengine import Config
from mmengine.logging import print_log

from ..checkpoints.io import read_checkpoint, reading_once
from ..checkpoints.loading import load_model
from ..common.errors import MALFORMED, InputError, as_input_error
from ..configuration.building import build_inference_model
from ..configuration.editor import ConfigEditor
from ..configuration.image_size import input_side, set_image_size
from ..configuration.model_spec import UNKNOWN_ROOT, from_spec, read_spec
from ..configuration.overrides import apply_overrides
from ..configuration.reading import WORK_DIRS, default_work_dir, is_config, read_config
from ..configuration.saved import read_work_dir
from ..configuration.stated_settings import inherit_reader
from ..tasks import get_task
from ..tasks.base import Task

#: A checkpoint, a work directory, or a config and its checkpoint.
ModelSource = str | Path | Sequence[str | Path | Config]


@dataclass(frozen=True)
class TrainedModel:
    cfg: Config
    #: The checkpoint's path or URL, and its content. Without one, the weights are random.
    source: str | None = None
    checkpoint: dict[str, Any] = field(default_factory=dict)

    @property
    def task(self) -> Task:
        return get_task(self.cfg)

    def build(self) -> Any:
        """The model on the CPU, in evaluation mode, with all of the checkpoint's weights."""
        with self.damage_errors():
            model = build_inference_model(self.cfg)
            if self.source:
                load_model(model, self.checkpoint, self.source)
        return model

    @property
    def has_config(self) -> bool:
        """False if the config was made from the checkpoint's description of its model."""
        return self.cfg.filename is not None

    def damage_errors(self) -> AbstractContextManager:
        """Report the errors of a model that a checkpoint alone describes as damage to that file."""
        return nullcontext() if self.has_config else _damage_errors(self.source)

    def require_test_set(self) -> None:
        dataset = (self.cfg.get('test_dataloader') or {}).get('dataset', {})
        if not self.has_config and 'type' not in dataset:
            raise _needs_config(self.source, 'does not say how its test set is read')
        if dataset.get('data_root') == UNKNOWN_ROOT:
            raise InputError(f"{self.source} names no dataset's folder. Pass it as --data-root.")


def split_model(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The words at the start of a command line that name a model, and the rest."""
    count = 2 if is_config(words[0]) else 1
    return list(words[:count]), list(words[count:])


@reading_once()
def open_model(
    model: ModelSource,
    *,
    cfg_options: Mapping[str, Any] | None = None,
    data_root: str | Path | None = None,
    image_size: int | None = None,
    allow_untrained: bool = False,
) -> TrainedModel:
    """Read a model's config and checkpoint. Its input has the trained size, or ``image_size``."""
    words = [model] if isinstance(model, str | Path) else list(model)
    cfg, source = _locate(words)
    if source is None and not allow_untrained:
        raise InputError(
            f'{words[0]} is a config, and has no weights. Give its checkpoint after it, or a work '
            'directory in its place.'
        )
    checkpoint = read_checkpoint(source) if source else {}
    spec = read_spec(checkpoint, source) if source else None
    if cfg is None:
        if spec is None:
            raise _needs_config(source, 'does not describe its model')
        with _damage_errors(source):
            cfg = from_spec(spec, source or '')
        cfg.work_dir = str(Path(WORK_DIRS, Path(source or '').stem))
    inherit_reader(cfg, (spec or {}).get('pipeline'))
    cfg.work_dir = str(default_work_dir(cfg))
    with TrainedModel(cfg, source).damage_errors():
        cfg = _set_input_size(cfg, spec or {}, image_size, source)
    opened = TrainedModel(cfg, source, checkpoint)
    if data_root and cfg.get('test_evaluator') is None:
        opened.require_test_set()
    apply_overrides(cfg, cfg_options, data_root)
    trained, tested = input_side((spec or {}).get('pipeline')), _test_side(cfg)
    if trained and tested and trained != tested:
        message = f'{source} was validated on images of {trained} pixels, and now gets {tested}.'
        print_log(message, 'current', logging.WARNING)
    return opened


def _locate(words: list[Any]) -> tuple[Config | None, str | None]:
    if not words:
        raise InputError('No model is given. Give a work directory or a checkpoint.')
    first, rest = words[0], [str(each) for each in words[1:]]
    if isinstance(first, Config):
        return first, next(iter(rest), None)
    if len(rest) > is_config(first):
        raise InputError(
            f'{" ".join(map(str, words))} is more than one model. Give a work directory, a '
            'checkpoint, or a config and its checkpoint.'
        )
    if is_config(first):
        return read_config(first), next(iter(rest), None)
    if not (folder := Path(first).expanduser()).is_dir():
        return None, str(first)
    cfg, checkpoints = read_work_dir(folder)
    if not (best := checkpoints.best(get_task(cfg).metric)):
        raise InputError(f'{checkpoints.path} holds no checkpoint. Train on with --resume.')
    return cfg, str(best)


def _set_input_size(cfg: Config, spec: Mapping, wanted: int | None, source: str | None) -> Config:
    editor, trained = ConfigEditor(cfg), spec.get('image_size')
    own = input_side(cfg.get('train_dataloader')) or trained
    if trained and own != trained and _test_side(cfg) != input_side(spec.get('pipeline')):
        set_image_size(editor, trained)
        print_log(f'{source} was trained with --image-size {trained}, which applies.', 'current')
        own = trained
    if wanted:
        set_image_size(editor, wanted, own, trained=source is not None)
    return editor.cfg


def _test_side(cfg: Config) -> int | None:
    return input_side((cfg.get('test_dataloader') or {}).get('dataset'))


def _damage_errors(source: str | None) -> AbstractContextManager:
    return as_input_error(
        (*MALFORMED, ArithmeticError, AssertionError, RuntimeError, cv2.error),
        f'The model that {source} describes does not run',
        'Copy the file again, or give its config before it.',
    )


def _needs_config(source: str | None, reason: str) -> InputError:
    return InputError(
        f'{source} {reason}. Give its config before it, or its work directory in its place.'
    )
