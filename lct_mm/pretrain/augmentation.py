"""Colour jitter and mixup for distillation. The teachers see the same images as the students."""

import torch
from mmengine.model import BaseDataPreprocessor
from torch import Tensor

#: The probability that an image's colours are changed.
JITTER_PROBABILITY = 0.5
#: The probability that another image is blended into an image.
MIXUP_PROBABILITY = 0.5
#: The largest relative change of the saturation.
MAX_SATURATION_CHANGE = 0.5
#: The largest relative change of the brightness.
MAX_BRIGHTNESS_CHANGE = 0.25
#: The largest relative change of each colour channel by itself.
MAX_TINT_CHANGE = 0.1


class Augmentation(BaseDataPreprocessor):
    """Colour jitter and mixup, on the model's device. Pixels stay RGB, from 0 to 255."""

    def forward(self, data: Tensor, training: bool = False) -> list[Tensor]:
        """Return a list that holds the batch as floats on the device, augmented if ``training``."""
        x = data.to(self.device, non_blocking=True).float()
        x = _mixup(_jitter_colours(x)) if training else x
        return [x.contiguous(memory_format=torch.channels_last)]


def _jitter_colours(x: Tensor) -> Tensor:
    """Randomly change the saturation, brightness and tint of some of a batch's images."""
    chosen = _uniform(x) < JITTER_PROBABILITY

    def random_factor(spread: float, channels: int = 1) -> Tensor:
        return 1 + chosen * spread * (2 * _uniform(x, channels) - 1)

    x = x.mean(1, keepdim=True).expand_as(x).lerp(x, random_factor(MAX_SATURATION_CHANGE))
    return (
        x * (random_factor(MAX_BRIGHTNESS_CHANGE) * random_factor(MAX_TINT_CHANGE, channels=3))
    ).clamp_(0, 255)


def _mixup(x: Tensor) -> Tensor:
    """Blend into some of the images a random image of the batch, with a weight of up to a half."""
    others = x[torch.randperm(len(x), device=x.device)]
    return x.lerp(others, (_uniform(x) < MIXUP_PROBABILITY) * _uniform(x) / 2)


def _uniform(x: Tensor, channels: int = 1) -> Tensor:
    """Return (batch, channels, 1, 1) random numbers from 0 to 1, on the device of ``x``."""
    return torch.rand(len(x), channels, 1, 1, device=x.device)
