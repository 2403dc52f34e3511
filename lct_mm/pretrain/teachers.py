"""The public models that teach, loaded through timm from the model hub or a folder."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..common.errors import InputError
from ..upstream import installed
from .options import PretrainOptions

NUM_CLASSES = 1000
#: That of our third stage, whose map the feature teacher's patches match.
PATCH_STRIDE = 16


class Outputs(NamedTuple):
    """What the teachers say of a batch, and what a student makes of it."""

    logits: Tensor
    #: The logits at each position of the last map, (batch, positions, classes).
    logit_maps: Tensor
    #: The feature teacher's vector for the whole image, and its patches at strides 16 and 32.
    features: tuple[Tensor, ...]


class Teachers(nn.Module):
    """Three frozen models, which take RGB images of 0 to 255.

    The donor keeps alive the classes that the photos lack. The teacher classifies better than the
    donor. The feature teacher knows no classes, and gives what carries over to other tasks.
    """

    def __init__(self, options: PretrainOptions) -> None:
        super().__init__()
        self.donor = _Normalized(load_donor(options.donor))
        self.teacher = _Normalized(_load_classifier('teacher', options.teacher))
        self.features = _Normalized(_load_vit(options.feature_teacher, options.image_size))
        self.feature_channels: int = self.features.model.num_features
        self.teacher_weight = options.teacher_weight

    def forward(self, pixels: Tensor) -> Outputs:
        donor, teacher, vit = self.donor.model, self.teacher.model, self.features.model
        maps = logit_maps(donor.forward_features(self.donor(pixels)), donor.classifier)
        logits = maps.mean(1).lerp(teacher(self.teacher(pixels)).float(), self.teacher_weight)
        tokens = vit.forward_features(self.features(pixels)).float()
        whole = vit.forward_head(tokens, pre_logits=True)[:, :, None, None]
        patches = tokens[:, vit.num_prefix_tokens :].mT.unflatten(2, vit.patch_embed.grid_size)
        pooled = F.avg_pool2d(patches, 2, ceil_mode=True)
        return Outputs(logits, maps, tuple(map(_standardize, (whole, patches, pooled))))


class _Normalized(nn.Module):
    """Holds a timm model, and prepares its input."""

    mean: Tensor
    std: Tensor

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, settings = model, model.pretrained_cfg
        self.size = tuple(settings['input_size'][1:]) if settings.get('fixed_input_size') else None
        for key in ('mean', 'std'):
            self.register_buffer(key, 255 * torch.tensor(settings[key]).view(3, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        if self.size:
            pixels = F.interpolate(pixels, self.size, mode='bilinear')
        return (pixels - self.mean) / self.std


def logit_maps(features: Tensor, classifier: nn.Module) -> Tensor:
    """The logits at each position. Their mean is the image's."""
    return classifier(features.flatten(2).mT).float()


def load_donor(name: str) -> Any:
    """The MobileNetV2 that is transplanted."""
    model, usual = _load_classifier('donor', name), PretrainOptions.donor
    if model.pretrained_cfg['architecture'] != usual.partition('.')[0]:
        raise InputError(f'--donor {name} is not a MobileNetV2 of width 1. Give {usual} or a copy.')
    return model


def _load_classifier(option: str, name: str) -> Any:
    if (model := _load(option, name)).num_classes != NUM_CLASSES:
        raise InputError(
            f"--{option} {name} has {model.num_classes} classes, not ImageNet's {NUM_CLASSES}. "
            'Choose a classifier whose name ends in in1k.'
        )
    return model


def _load_vit(name: str, image_size: int) -> Any:
    """Set to see one patch for each position of our third stage."""
    if type(model := _load('feature_teacher', name)).__name__ != 'VisionTransformer':
        raise InputError(
            f'--feature-teacher {name} is not a plain vision transformer. '
            f'Give one such as {PretrainOptions.feature_teacher}.'
        )
    side = math.ceil(image_size / PATCH_STRIDE) * model.patch_embed.patch_size[0]
    model.set_input_size((side, side))
    model.pretrained_cfg.update(input_size=(3, side, side), fixed_input_size=True)
    return model.requires_grad_(False)


def _load(option: str, name: str) -> Any:
    """``option`` is the field of :class:`PretrainOptions` that names the model."""
    if not installed('timm'):
        raise InputError("Public models need timm. Run `pip install 'lct_mm[pretrain]'`.")
    import timm
    from safetensors import SafetensorError

    flag = f'--{option.replace("_", "-")}'
    if Path(name).is_dir():
        source = f'local-dir:{name}'
        remedy = "It must hold a timm model's config.json and model.safetensors."
    elif timm.is_model(name.removeprefix('timm/')):
        source = name.removeprefix('timm/')
        remedy = f'Check the name and the network, or give {flag} a folder with a copy of it.'
    else:
        raise InputError(
            f"{flag} {name} is neither a folder nor one of timm's models. "
            f'Give a name such as {getattr(PretrainOptions, option)}.'
        )
    try:
        model: Any = timm.create_model(source, pretrained=True)
    except (OSError, RuntimeError, KeyError, ValueError, SafetensorError) as error:
        raise InputError(
            f'{flag} {name} cannot be loaded ({type(error).__name__}). {remedy}'
        ) from error
    return model.eval().requires_grad_(False).to(memory_format=torch.channels_last)


def _standardize(x: Tensor) -> Tensor:
    """Over the batch, or a few loud channels would be all that is learned."""
    variance, mean = torch.var_mean(x, (0, 2, 3), correction=0, keepdim=True)
    return (x - mean) * (variance + 1e-6).rsqrt()
