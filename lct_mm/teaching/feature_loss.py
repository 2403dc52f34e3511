"""The loss that makes a student's features predict a teacher's."""

import torch
from torch import Tensor, nn


def build_adapter(student_channels: int, teacher_channels: int) -> nn.Module:
    """Return a linear map from a student's feature maps to a teacher's.

    It starts at zero, so that it sends no noise into the student's trained layers.
    """
    linear = nn.Conv2d(student_channels, teacher_channels, 1, bias=False)
    nn.init.zeros_(linear.weight)
    return nn.Sequential(nn.BatchNorm2d(student_channels, affine=False), linear)


def feature_errors(adapter: nn.Module, student_maps: Tensor, teacher_maps: Tensor) -> Tensor:
    """Return each image's mean squared error between the adapted student's and teacher's maps.

    Both are (batch, channels, height, width), and the teacher's are standardised.
    """
    return (adapter(student_maps) - teacher_maps).square().mean((1, 2, 3))


def standardize(teacher_maps: Tensor) -> Tensor:
    """Give each channel zero mean and unit variance, over all the images and positions.

    Otherwise a few channels with large values would be all that the student learns.
    """
    variance, mean = torch.var_mean(teacher_maps, (0, 2, 3), correction=0, keepdim=True)
    return (teacher_maps - mean) * (variance + 1e-6).rsqrt()
