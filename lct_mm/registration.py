"""Registers this package's types in each library, and applies its repairs, when it is imported.

This keeps ``import lct_mm`` fast, and a classifier never waits for mmdet to be imported.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from . import upstream
from .configuration.shipped import shipped_folder
from .upstream import image_backend, load_state_dict, registries
from .upstream.import_hooks import when_imported

#: The module that registers our types of each kind. A registry imports it on its first lookup.
LOCATIONS = {
    'DATASETS': 'lct_mm.datasets',
    'TRANSFORMS': 'lct_mm.datasets',
    'HOOKS': 'lct_mm.engine.hooks.shared_classes',
    'WEIGHT_INITIALIZERS': 'lct_mm.engine.ssd_init',
    'RUNNERS': 'lct_mm.engine.runner',
    'PARAM_SCHEDULERS': 'lct_mm.engine.schedulers',
    'OPTIM_WRAPPER_CONSTRUCTORS': 'lct_mm.engine.optimizer_constructor',
}

MODEL_NAMES = ('LcT', 'FocusLcT', 'FocusSwin', 'LcTPoolingNeck', 'LcTTimmBackbone')


def install() -> None:
    """Set up the import hooks. A library that has already been imported is handled at once."""
    upstream.repair()
    when_imported('mmengine.registry', _register_in_mmengine)
    for library in ('mmengine', *upstream.LIBRARIES):
        when_imported(f'{library}.registry', _add_locations)
    for library in upstream.LIBRARIES:
        when_imported(f'{library}.registry', _register_models)
    when_imported('mmdet.registry', _register_metric)
    when_imported('mmpretrain', _register_model_index)
    when_imported('timm', _register_in_timm)
    loader = partial(_import, '.datasets.loaders', 'ImageLoader')
    when_imported('mmcv.transforms.loading', partial(image_backend.register, loader_class=loader))
    load_state_dict.install(_load_for_inference)


def _add_locations(registry_module: ModuleType) -> None:
    """Tell a library's registries which of our modules to import before their next lookup."""
    for name, location in LOCATIONS.items():
        registries.add_location(getattr(registry_module, name), location)


def _register_in_mmengine(root_registries: ModuleType) -> None:
    """Register our models lazily in mmengine, which every OpenMMLab library falls back to."""
    for name in MODEL_NAMES:
        root_registries.MODELS.register_module(name, module=_lazy_type('.models', name))


def _register_models(registry_module: ModuleType) -> None:
    """Import our model classes, and register them in one library's ``MODELS``."""
    for name in MODEL_NAMES:
        registry_module.MODELS.register_module(module=_import('.models', name))


def _register_metric(registry_module: ModuleType) -> None:
    metric = _lazy_type('.upstream.coco_metric', 'LcTCocoMetric')
    registry_module.METRICS.register_module('LcTCocoMetric', module=metric)


def _register_model_index(mmpretrain: ModuleType) -> None:
    """Let ``mmpretrain.get_model`` and its inferencers find our classifiers by name."""
    folder = shipped_folder()
    index = folder / 'configs/metafile_mmpretrain.yml'
    mmpretrain.ModelHub.register_model_index(index, config_prefix=folder)


def _register_in_timm(timm: ModuleType) -> None:
    from .upstream.timm_registry import register_models

    register_models(timm, _lazy_type('.models.timm_models', 'create_model'))


def _lazy_type(module: str, name: str) -> Callable[..., Any]:
    """Return a function that builds one of our types, and imports it only then."""

    def build(*args: Any, **kwargs: Any) -> Any:
        return _import(module, name)(*args, **kwargs)

    build.__name__ = name
    return build


def _import(module: str, name: str) -> Any:
    """Import a module, given relative to this package, and return its attribute ``name``."""
    return getattr(import_module(module, __package__), name)


def _load_for_inference(model: Any, checkpoint: dict[str, Any], source: str) -> None:
    """Load a checkpoint with our checks, ignoring the weights of parts that the model lacks."""
    from .checkpoints.loading import load_model

    # `get_model(..., head=None)` builds a part of the model on purpose.
    parts = tuple(f'{name}.' for name, _ in model.named_children())
    state = {key: value for key, value in checkpoint['state_dict'].items() if key.startswith(parts)}
    load_model(model, {**checkpoint, 'state_dict': state}, source)
