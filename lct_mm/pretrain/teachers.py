"""Public ImageNet classifiers, loaded through timm from the model hub or a folder."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import InputError
from ..upstream import installed
from .options import DONOR, MIN_IMAGE_SIZE, TEACHER

NUM_CLASSES = 1000


class Teacher(nn.Module):
    """Gives its logits and its last two maps, for RGB images of 0 to 255."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = _load(name, '--teacher')
        if not hasattr(self.model, 'forward_intermediates'):
            raise InputError(f'--teacher {name} shows no feature maps. Give one like {TEACHER}.')
        settings = self.model.pretrained_cfg
        self.size = tuple(settings['input_size'][1:]) if settings.get('fixed_input_size') else None
        for key in ('mean', 'std'):
            self.register_buffer(key, 255 * torch.tensor(settings[key]).view(3, 1, 1))
        _, maps = self(torch.zeros(1, 3, MIN_IMAGE_SIZE, MIN_IMAGE_SIZE))
        self.channels = [each.shape[1] for each in maps]

    def forward(self, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
        if self.size:
            pixels = F.interpolate(pixels, self.size, mode='bilinear')
        last, maps = self.model.forward_intermediates((pixels - self.mean) / self.std, indices=2)
        return self.model.forward_head(last), maps


def load_donor(name: str) -> Any:
    """The MobileNetV2 that is transplanted."""
    model = _load(name, '--donor')
    if model.pretrained_cfg['architecture'] != DONOR.partition('.')[0]:
        raise InputError(f'--donor {name} is not a MobileNetV2 of width 1. Give {DONOR} or a copy.')
    return model


def _load(name: str, flag: str) -> Any:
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
