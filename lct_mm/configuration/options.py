"""The options of a training run, and the function that applies them to its config."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmengine import Config

from ..common.config_tree import KeyPath
from ..common.errors import InputError
from ..upstream import installed
from .batch import plan_batch
from .editor import ConfigEditor
from .image_size import set_image_size
from .overrides import apply_overrides
from .schedule import scale_recipe
from .start import apply_learning_rate, apply_weights, choose_start
from .teaching import add_teaching

#: The key under which a run's saved config holds its options.
OPTIONS_KEY = 'train_options'

#: For each option, the config keys through which ``cfg_options`` can set the same thing.
EQUIVALENT_SETTINGS = {
    'epochs': ('train_cfg.max_epochs', 'train_cfg.max_iters'),
    'batch_size': ('train_dataloader.batch_size',),
    'lr': ('optim_wrapper.optimizer.lr',),
}

#: The settings that name weights, which ``pretrained`` and ``from_scratch`` replace.
WEIGHT_SETTINGS = {'load_from', 'starts_from', 'init_cfg', 'pretrained'}


@dataclass(frozen=True)
class TrainOptions:
    """The values of the flags of ``lct-mm train``, under the same names. None means not given."""

    backbone: str | None = None
    keep_optimizer: bool | None = None
    data_root: str | Path | None = None
    cfg_options: Mapping[str, Any] | None = None
    batch_size: int | None = None
    epochs: int | None = None
    lr: float | None = None
    image_size: int | None = None
    pretrained: str | None = None
    from_scratch: bool | None = None
    precision: str | None = None
    amp: bool | None = None
    auto_scale_lr: bool | None = None
    tensorboard: bool | None = None
    compile: bool | None = None
    unlabelled: Sequence[str] | None = None
    teacher: str | None = None

    def given(self) -> dict[str, Any]:
        """Return the options that are not None, by name, with each path as a string."""
        values = {name: value for name, value in vars(self).items() if value is not None}
        return {
            name: str(value) if isinstance(value, Path) else value for name, value in values.items()
        }

    def updated(self, newer: 'TrainOptions') -> 'TrainOptions':
        """Return these options with ``newer``'s applied on top, as for a resumed run.

        An old option is also dropped if ``newer`` sets the same thing in another way, as
        ``from_scratch`` replaces ``pretrained``. The two ``cfg_options`` are merged.
        """
        values = self.given()
        settings = newer.cfg_options or {}
        for name, keys in EQUIVALENT_SETTINGS.items():
            if any(key in settings for key in keys):
                values.pop(name, None)
        if newer.pretrained or newer.from_scratch:
            values.update(pretrained=None, from_scratch=None)
        if newer.precision or newer.amp is not None:
            values.update(precision=None, amp=None)
        merged = {**(self.cfg_options or {}), **settings} or None
        return TrainOptions(**{**values, **newer.given(), 'cfg_options': merged})


def apply_options(cfg: Config, options: TrainOptions, processes: int = 1) -> ConfigEditor:
    """Apply a run's options to a copy of its config. The caller swaps the backbone beforehand.

    Args:
        cfg: The config, which is not changed.
        options: The flags. A setting in ``cfg_options`` wins over what other flags only imply.
        processes: How many processes will train.

    Returns:
        An editor that holds the new config as ``cfg``, and the list of ``changes``.
    """
    cfg = copy.deepcopy(cfg)
    apply_overrides(cfg, options.cfg_options, options.data_root)
    if not cfg.get('train_dataloader'):
        raise InputError(f'{cfg.filename} has no train_dataloader. Add one.')
    if options.amp:
        cfg.optim_wrapper.type = 'AmpOptimWrapper'
    if options.precision or options.amp is not None:
        cfg.precision = options.precision or ('auto' if options.amp else 'fp32')
    if options.auto_scale_lr is not None:
        cfg.merge_from_dict({'auto_scale_lr.enable': options.auto_scale_lr})
    if options.compile is not None:
        cfg.compile_network = options.compile
    if options.tensorboard:
        _add_tensorboard(cfg)
    if options.pretrained or options.from_scratch:
        cfg.resume = False

    editor = ConfigEditor(cfg, _given_settings(options))
    follows_batch = cfg.get('lr_follows_batch') and not editor.get(('auto_scale_lr', 'enable'))
    start = choose_start(
        cfg,
        'train',
        pretrained=options.pretrained and str(options.pretrained),
        from_scratch=options.from_scratch,
        batch=plan_batch(cfg, processes).total if follows_batch else None,
    )
    if options.lr:
        start = replace(start, rate=None)
    apply_weights(editor, start)
    if start.rate or start.target != 'config':
        apply_learning_rate(editor, start)
    scale_recipe(
        editor,
        batch_size=options.batch_size,
        epochs=options.epochs,
        lr=options.lr,
        processes=processes,
    )
    if options.image_size:
        set_image_size(editor, options.image_size)
    if options.unlabelled or options.teacher:
        add_teaching(editor, options.unlabelled, options.teacher, bool(options.epochs), processes)
    return editor


def _given_settings(options: TrainOptions) -> list[KeyPath]:
    """Return the key paths that ``cfg_options`` sets, except those that a flag sets directly."""
    replaced = [
        key for name, keys in EQUIVALENT_SETTINGS.items() if getattr(options, name) for key in keys
    ]
    pending = list((options.cfg_options or {}).items())
    paths = []
    for key, value in pending:  # A nested dict appends its entries to the list.
        if isinstance(value, Mapping):
            pending += [(f'{key}.{name}', inner) for name, inner in value.items()]
        elif key not in replaced:
            paths.append(tuple(int(part) if part.isdigit() else part for part in key.split('.')))
    if options.pretrained or options.from_scratch:
        paths = [path for path in paths if WEIGHT_SETTINGS.isdisjoint(path)]
    return paths


def _add_tensorboard(cfg: Config) -> None:
    """Give the config's visualiser a local and a TensorBoard backend, beside any other kinds."""
    if not installed('tensorboard'):
        raise InputError('--tensorboard needs that package. Run `pip install tensorboard`.')
    backends = [dict(type='LocalVisBackend'), dict(type='TensorboardVisBackend')]
    configured = (cfg.get('visualizer') or {}).get('vis_backends') or []
    backends += [
        backend for backend in configured if not backend['type'].startswith(('Local', 'Tensorb'))
    ]
    cfg.merge_from_dict({'visualizer.vis_backends': backends})
