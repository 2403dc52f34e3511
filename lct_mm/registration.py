"""Registers our types in each library, and repairs it, as soon as that library is imported.

So ``import lct_mm`` itself takes no time, and a classifier never waits for mmdet.
"""

from types import ModuleType
from typing import Any

from . import upstream
from .configuration.shipped import shipped_folder
from .upstream import load_state_dict, registries
from .upstream.import_hooks import when_imported

#: The module that registers our types of each kind. A registry imports it on its first lookup.
LOCATIONS = {
    'DATASETS': 'lct_mm.datasets',
    'TRANSFORMS': 'lct_mm.datasets',
    'HOOKS': 'lct_mm.engine.hooks.shared_classes',
    'WEIGHT_INITIALIZERS': 'lct_mm.engine.ssd_init',
    'RUNNERS': 'lct_mm.engine.runner',
    'PARAM_SCHEDULERS': 'lct_mm.engine.schedulers',
}


def install() -> None:
    upstream.repair()
    for library in ('mmengine', *upstream.LIBRARIES):
        when_imported(f'{library}.registry', _add_locations)
    for library in upstream.LIBRARIES:
        when_imported(f'{library}.registry', _register_models)
    when_imported('mmpretrain', _register_model_index)
    load_state_dict.install(_load_for_inference)


def _add_locations(registry_module: ModuleType) -> None:
    for name, location in LOCATIONS.items():
        registries.add_location(getattr(registry_module, name), location)


def _register_models(registry_module: ModuleType) -> None:
    from .models import FocusLcT, FocusSwin, LcT, LcTPoolingNeck, LcTTimmBackbone

    for model in (LcT, FocusLcT, FocusSwin, LcTPoolingNeck, LcTTimmBackbone):
        registry_module.MODELS.register_module(module=model)


def _register_model_index(mmpretrain: ModuleType) -> None:
    """Let ``mmpretrain.get_model`` and its inferencers find our classifiers by name."""
    folder = shipped_folder()
    index = folder / 'configs/metafile_mmpretrain.yml'
    mmpretrain.ModelHub.register_model_index(index, config_prefix=folder)


def _load_for_inference(model: Any, checkpoint: dict[str, Any], source: str) -> None:
    from .checkpoints.loading import load_model

    # `get_model(..., head=None)` builds a part of the model on purpose.
    parts = tuple(f'{name}.' for name, _ in model.named_children())
    state = {key: value for key, value in checkpoint['state_dict'].items() if key.startswith(parts)}
    load_model(model, {**checkpoint, 'state_dict': state}, source)
