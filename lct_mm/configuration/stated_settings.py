"""The settings by which our configs ask for more than the libraries do. See docs/training.md.

Releases up to 0.3 applied them to every config, unstated. Their files get them as they are read.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from mmengine import Config

from ..common.config_tree import walk
from ..common.defaults import IMAGE_BACKEND
from .origins import OLD_TITLE, SAVED_HEADER, config_files

#: Each setting's value in our configs, and what it does.
OUR_SETTINGS = {
    'precision': ('auto', 'bf16 where that is faster'),
    'fast_training': (True, 'faster losses and kernels, which differ in rounding'),
    'short_run_corrections': (True, 'a short run gets a shorter warm-up and fresh statistics'),
}

#: What a config without them means. A saved config states these, and so is never taken for old.
AS_WRITTEN = dict(fast_training=False, short_run_corrections=False)


def is_loading_step(step: Mapping) -> bool:
    return str(step.get('type')).rpartition('.')[2] == 'LoadImageFromFile'


def loading_steps(part: Any) -> Iterator[Any]:
    """Yield each ``LoadImageFromFile`` in a part of a config."""
    return filter(is_loading_step, walk(part))


def upgrade_old_config(cfg: Config) -> None:
    """State what an earlier release did with a config that it wrote or saved."""
    texts = [text.lstrip() for text in config_files(cfg).values()]
    was_written = any(text.startswith(OLD_TITLE) for text in texts)
    was_saved = 'fast_training' not in cfg and any(text.startswith(SAVED_HEADER) for text in texts)
    if not (was_written or was_saved):
        return
    for name, (value, _) in OUR_SETTINGS.items():
        if cfg.get(name) is None:
            cfg[name] = value
    inherit_reader(cfg, [dict(type='LoadImageFromFile', imdecode_backend=IMAGE_BACKEND)])


def inherit_reader(cfg: Config, earlier: Any) -> None:
    """Give the steps that name no decoder our decoder, if a step in ``earlier`` has it."""
    for source in loading_steps(earlier):
        backend = source.get('imdecode_backend')
        if backend == IMAGE_BACKEND or isinstance(backend, Mapping):
            for step in loading_steps(list(cfg.values())):
                step.setdefault('imdecode_backend', backend)
            return


def inherit_settings(cfg: Config, saved: Config) -> None:
    """Let a resumed run keep the settings that it had and that its config does not state."""
    for name in OUR_SETTINGS:
        if name not in cfg and saved.get(name):
            cfg[name] = saved[name]
    inherit_reader(cfg, saved.get('train_dataloader'))
