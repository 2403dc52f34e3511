"""Public ImageNet classifiers, loaded through timm from the model hub or a folder."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import InputError
from ..upstream import installed
from .options import DONOR, TEACHER

NUM_CLASSES = 1000


def load_teacher(name: str, flag: str = '--teacher') -> Any:
    """A frozen classifier of ImageNet's classes. ``flag`` is the option to name in an error."""
    if not installed('timm'):
        raise InputError("Public models need timm. Run `pip install 'lct_mm[pretrain]'`.")
    import timm
    from safetensors import SafetensorError

    if Path(name).is_dir():
        source = f'local-dir:{name}'
        remedy = "It must hold a timm model's config.json and model.safetensors."
    elif timm.is_model(name.removeprefix('timm/')):
        source = name.removeprefix('timm/')
        remedy = f'Check the name and the network, or give {flag} a folder with a copy of it.'
    else:
        raise InputError(
            f"{flag} {name} is neither a folder nor one of timm's models. "
            f'Give a name such as {DONOR if flag == "--donor" else TEACHER}.'
        )
    try:
        model: Any = timm.create_model(source, pretrained=True)
    except (OSError, RuntimeError, KeyError, ValueError, SafetensorError) as error:
        raise InputError(
            f'{flag} {name} cannot be loaded ({type(error).__name__}). {remedy}'
        ) from error
    if model.num_classes != NUM_CLASSES:
        raise InputError(
            f"{flag} {name} has {model.num_classes} classes, not ImageNet's {NUM_CLASSES}. "
            'Choose a classifier whose name ends in in1k.'
        )
    return model.eval().requires_grad_(False).to(memory_format=torch.channels_last)


def load_donor(name: str) -> Any:
    """The MobileNetV2 that is transplanted."""
    model = load_teacher(name, '--donor')
    if model.pretrained_cfg['architecture'] != DONOR.partition('.')[0]:
        raise InputError(f'--donor {name} is not a MobileNetV2 of width 1. Give {DONOR} or a copy.')
    return model


def normalize(model: Any, crops: Tensor) -> Tensor:
    """RGB crops of 0 to 255, as a timm model takes them."""
    settings, x = model.pretrained_cfg, crops.float()
    if settings.get('fixed_input_size'):
        x = F.interpolate(x, tuple(settings['input_size'][1:]), mode='bilinear')
    mean, std = (255 * x.new_tensor(settings[key]).view(3, 1, 1) for key in ('mean', 'std'))
    return ((x - mean) / std).contiguous(memory_format=torch.channels_last)
