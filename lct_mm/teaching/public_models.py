"""Loads a frozen model through timm, from the model hub or from a folder."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..common.errors import InputError
from ..upstream import installed


def load_public_model(name: str, flag: str, example: str) -> Any:
    """Return a timm model with its pretrained weights, frozen and in evaluation mode.

    Args:
        name: The model's name in timm, or a folder with its config.json and model.safetensors.
        flag: The flag that named the model, for error messages.
        example: A name that suits the flag, for error messages.
    """
    if not installed('timm'):
        raise InputError("Teachers need timm. Run `pip install 'lct_mm[pretrain]'`.")
    import timm
    from safetensors import SafetensorError

    timm_name = name.removeprefix('timm/').removeprefix('timm:')
    if Path(name).is_dir():
        source = f'local-dir:{name}'
        remedy = "It must hold a timm model's config.json and model.safetensors."
    elif timm.is_model(timm_name):
        source = timm_name
        remedy = f'Check the name and the network, or give {flag} a folder with a copy of it.'
    else:
        raise InputError(
            f"{flag} {name} is neither a folder nor one of timm's models. "
            f'Give a name such as {example}.'
        )
    try:
        model: Any = timm.create_model(source, pretrained=True)
    except (OSError, RuntimeError, KeyError, ValueError, SafetensorError) as error:
        raise InputError(
            f'{flag} {name} cannot be loaded ({type(error).__name__}). {remedy}'
        ) from error
    return model.eval().requires_grad_(False).to(memory_format=torch.channels_last)


def is_plain_vit(model: Any) -> bool:
    """Return True for timm's plain vision transformer, whose input size can be changed."""
    return type(model).__name__ == 'VisionTransformer'


def set_patch_grid(vit: Any, patches: int) -> None:
    """Make a plain vision transformer take square images of this many patches a side."""
    side = patches * vit.patch_embed.patch_size[0]
    vit.set_input_size((side, side))
    vit.pretrained_cfg.update(input_size=(3, side, side), fixed_input_size=True)
    vit.requires_grad_(False)  # the resized position embedding is a new parameter


class ModelWithInput(nn.Module):
    """Holds a timm model. Calling this turns RGB images of 0 to 255 into that model's input."""

    mean: Tensor
    std: Tensor

    def __init__(self, model: Any) -> None:
        super().__init__()
        settings = model.pretrained_cfg
        self.model = model
        self.size = tuple(settings['input_size'][1:]) if settings.get('fixed_input_size') else None
        for key in ('mean', 'std'):
            self.register_buffer(key, 255 * torch.tensor(settings[key]).view(3, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        if self.size:
            pixels = F.interpolate(pixels, self.size, mode='bilinear')
        return (pixels - self.mean) / self.std
