"""Builds models from timm's registry, and adds LcT and FocusLcT to it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..common.backbone_names import BACKBONES, DEFAULT_WEIGHTS
from ..common.errors import InputError, library_errors
from . import installed

#: timm reads each model's description from this name in the module that registers the model.
default_cfgs: dict[str, dict[str, Any]] = {}


def create_pyramid(model_name: str, pretrained: bool = False, **options: Any) -> Any:
    """Return timm's model of this name as an extractor of feature maps."""
    if not installed('timm'):
        raise InputError(f'{model_name} comes from timm. Run `pip install timm`.')
    import timm

    # timm would also take the address of a model on a hub.
    if ':' in model_name or not timm.is_model(model_name):
        raise InputError(f'timm has no model {model_name}. `timm.list_models()` gives their names.')
    if pretrained:
        return timm.create_model(model_name, pretrained=True, features_only=True, **options)
    with library_errors(f"timm's {model_name} gives no pyramid of maps", 'Choose another.'):
        return timm.create_model(model_name, features_only=True, **options)


def register_models(timm: Any, create_model: Callable[..., Any]) -> None:
    """Register every size of LcT and FocusLcT in timm.

    timm then builds one by calling ``create_model(name, pretrained, **options)``.
    """
    folder = Path(__file__).parents[1] / 'checkpoints/weights'
    for name, (backbone_type, _) in BACKBONES.items():
        if backbone_type == 'FocusSwin':
            continue
        default_cfgs[name] = dict(
            file=str(folder / f'{DEFAULT_WEIGHTS[name]}.safetensors'),
            input_size=(3, 224, 224),
            pool_size=(7, 7),
            crop_pct=0.875,
            interpolation='bilinear',
            mean=(0.485, 0.456, 0.406),
            std=(0.229, 0.224, 0.225),
            num_classes=1000,
            first_conv='backbone.stem.0.conv',
            classifier='head.fc',
        )

        def entry_point(pretrained: bool = False, _name: str = name, **options: Any) -> Any:
            return create_model(_name, pretrained, **options)

        entry_point.__name__ = name
        timm.models.register_model(entry_point)
