"""Turns a batch of crops into images that no photo holds. The teachers label them all the same."""

import torch
from mmengine.model import BaseDataPreprocessor
from torch import Tensor

#: The part of the images that get other colours, and the part that another is blended into.
RECOLOURED, BLENDED = 0.5, 0.5
#: The most that saturation, brightness and each channel's own gain change, as fractions.
SATURATION, BRIGHTNESS, TINT = 0.5, 0.25, 0.1


class Augmentation(BaseDataPreprocessor):
    """Colour jitter and mixup, on the model's device. Pixels stay RGB, from 0 to 255."""

    def forward(self, data: Tensor, training: bool = False) -> list[Tensor]:
        x = data.to(self.device, non_blocking=True).float()
        x = _blend(_recolour(x)) if training else x
        return [x.contiguous(memory_format=torch.channels_last)]


def _recolour(x: Tensor) -> Tensor:
    chosen = _uniform(x) < RECOLOURED

    def factor(spread: float, channels: int = 1) -> Tensor:
        return 1 + chosen * spread * (2 * _uniform(x, channels) - 1)

    x = x.mean(1, keepdim=True).expand_as(x).lerp(x, factor(SATURATION))
    return (x * (factor(BRIGHTNESS) * factor(TINT, channels=3))).clamp_(0, 255)


def _blend(x: Tensor) -> Tensor:
    others = x[torch.randperm(len(x), device=x.device)]
    return x.lerp(others, (_uniform(x) < BLENDED) * _uniform(x) / 2)


def _uniform(x: Tensor, channels: int = 1) -> Tensor:
    """Numbers from 0 to 1 for each image."""
    return torch.rand(len(x), channels, 1, 1, device=x.device)
