"""The settings by which a config asks for more than the libraries do. See docs/training.md.

Releases up to 0.3 applied them to every config, without stating them. A config that those releases
wrote or saved therefore gets these settings when it is read.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from mmengine import Config

from ..common.config_tree import walk
from ..common.defaults import IMAGE_BACKEND
from .origins import OLD_TITLE, SAVED_HEADER, config_files

#: For each setting, its value in the shipped configs and a description of its effect.
OUR_SETTINGS = {
    'precision': ('auto', 'bf16 where that is faster'),
    'fast_training': (True, 'faster losses and kernels, which differ in rounding'),
    'short_run_corrections': (True, 'a short run gets a shorter warm-up and fresh statistics'),
}

#: The values that apply if a config does not state these settings, so that it runs as in the
#: libraries. A saved config always states them, which tells it from one of an earlier release.
LIBRARY_SETTINGS = dict(fast_training=False, short_run_corrections=False)


def is_loading_step(step: Mapping) -> bool:
    """Return True if a pipeline step is ``LoadImageFromFile``, in any library's scope."""
    return str(step.get('type')).rpartition('.')[2] == 'LoadImageFromFile'


def loading_steps(part: Any) -> Iterator[Any]:
    """Yield each ``LoadImageFromFile`` in a part of a config."""
    return filter(is_loading_step, walk(part))


def upgrade_old_config(cfg: Config) -> None:
    """Add ``OUR_SETTINGS`` and our image decoder to a config from a release up to 0.3, in place.

    Values that the config states are kept, and any other config is left as it is.
    """
    texts = [text.lstrip() for text in config_files(cfg).values()]
    was_written = any(text.startswith(OLD_TITLE) for text in texts)
    was_saved = 'fast_training' not in cfg and any(text.startswith(SAVED_HEADER) for text in texts)
    if not (was_written or was_saved):
        return
    for name, (value, _) in OUR_SETTINGS.items():
        if cfg.get(name) is None:
            cfg[name] = value
    inherit_image_decoder(cfg, [dict(type='LoadImageFromFile', imdecode_backend=IMAGE_BACKEND)])


def inherit_image_decoder(cfg: Config, earlier: Any) -> None:
    """Copy this package's image decoder, with its options, from an earlier config, in place.

    Args:
        cfg: The config. Only its loading steps that name no decoder are changed.
        earlier: A pipeline or other part of a config. Nothing changes unless it uses our decoder.
    """
    for source in loading_steps(earlier):
        backend = source.get('imdecode_backend')
        if backend == IMAGE_BACKEND or isinstance(backend, Mapping):
            for step in loading_steps(list(cfg.values())):
                step.setdefault('imdecode_backend', backend)
            return


def inherit_settings(cfg: Config, saved: Config) -> None:
    """Copy ``OUR_SETTINGS`` and the image decoder from a resumed run's ``saved`` config.

    ``cfg`` is changed in place, and only where it does not state the setting itself.
    """
    for name in OUR_SETTINGS:
        if name not in cfg and saved.get(name):
            cfg[name] = saved[name]
    inherit_image_decoder(cfg, saved.get('train_dataloader'))
