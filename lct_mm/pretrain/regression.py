"""Linear regression and related closed-form fits between batches of NCHW feature maps."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

#: The number of images that are processed at a time, to bound the memory.
CHUNK_IMAGES = 16
#: A fit samples at most about this many positions from the maps.
MAX_SAMPLES = 60_000
#: The ridge penalty of each input, as a fraction of that input's own variance.
PER_INPUT_RIDGE = 1e-3
#: A further penalty, as a fraction of the inputs' mean variance. It stands for rounding noise,
#: which is the same in all channels of a quantised tensor.
SHARED_RIDGE = 1e-3


class Moments(NamedTuple):
    """The means of the inputs and targets, the inputs' covariance, and their cross-covariance."""

    x_mean: Tensor
    y_mean: Tensor
    xx: Tensor
    xy: Tensor

    @property
    def ridge(self) -> Tensor:
        """The ridge penalty of each input, to be added to the diagonal of ``xx``."""
        variance = self.xx.diag()
        return PER_INPUT_RIDGE * variance + SHARED_RIDGE * variance.mean() + 1e-12


def in_chunks(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Apply a function to a batch a few images at a time, and concatenate the results."""
    return torch.cat([function(chunk) for chunk in x.split(CHUNK_IMAGES)])


def channel_mean(x: Tensor) -> Tensor:
    return x.mean((0, 2, 3))


def channel_std(x: Tensor) -> Tensor:
    """Return each channel's standard deviation over all images and positions, at least 1e-4."""
    # This is several times faster than `std` over three axes.
    return centered(x).square_().mean((0, 2, 3)).sqrt().clamp_min(1e-4)


def channel_peak(x: Tensor) -> Tensor:
    """Return the largest magnitude that each channel reaches in all but a few of the images."""
    return x.abs().amax((2, 3)).quantile(0.98, dim=0).clamp_min(1e-4)


def centered(x: Tensor) -> Tensor:
    """Return the maps with each channel's mean subtracted."""
    return x - channel_mean(x)[:, None, None]


def match_statistics(fit: Tensor, target: Tensor) -> Tensor:
    """Return ``fit``, scaled and shifted to the mean and deviation of each target channel.

    Regression shrinks towards the mean, so without this a unit that is rarely active would seldom
    reach its threshold.
    """
    gain = channel_std(target) / channel_std(fit)
    return centered(fit).mul_(gain[:, None, None]).add_(channel_mean(target)[:, None, None])


def moments(x: Tensor, y: Tensor, kernel: int = 1, stride: int = 1) -> Moments:
    """Return the means and covariances of x's patches and y's pixels, at sampled positions.

    The patches are those that a padded convolution of this ``kernel`` and ``stride`` would see.
    """
    samples_per_image = math.ceil(MAX_SAMPLES / len(x))
    input_rows, target_rows = [], []
    for x_chunk, y_chunk in zip(x.split(CHUNK_IMAGES), y.split(CHUNK_IMAGES), strict=True):
        if (kernel, stride) != (1, 1):
            x_chunk = F.unfold(x_chunk, kernel, padding=kernel // 2, stride=stride)
        positions = torch.randperm(y_chunk.shape[2] * y_chunk.shape[3])[:samples_per_image]
        input_rows.append(x_chunk.flatten(2).mT[:, positions].flatten(0, 1))
        target_rows.append(y_chunk.flatten(2).mT[:, positions].flatten(0, 1))
    inputs, targets = torch.cat(input_rows), torch.cat(target_rows)
    x_mean, y_mean = inputs.mean(0), targets.mean(0)
    inputs -= x_mean
    targets -= y_mean
    xx = (inputs.T @ inputs / len(inputs)).double()
    xy = (inputs.T @ targets / len(inputs)).double()
    return Moments(x_mean, y_mean, xx, xy)


def fit_conv(x: Tensor, y: Tensor, kernel: int = 1, stride: int = 1) -> tuple[Tensor, Tensor]:
    """Return the weight and bias of the convolution that best maps x to y, by ridge regression."""
    stats = moments(x, y, kernel, stride)
    weight = torch.linalg.solve(stats.xx + stats.ridge.diag(), stats.xy).T.float()
    return weight.reshape(len(weight), -1, kernel, kernel), stats.y_mean - weight @ stats.x_mean


def select_channels(x: Tensor, y: Tensor, count: int) -> list[int]:
    """Return the indices of up to ``count`` channels of x that together best predict y.

    This is greedy forward selection for a linear fit.
    """
    stats = moments(x, y)
    xx, xy, ridge = stats.xx, stats.xy, stats.ridge
    if count >= len(xx):
        return list(range(len(xx)))
    chosen: list[int] = []
    for _ in range(count):
        gain = torch.linalg.vector_norm(xy, dim=1).square() / (xx.diag() + ridge)
        gain[chosen] = -1
        best = int(gain.argmax())
        chosen.append(best)
        # Remove what the chosen channel explains from the other channels and from the targets.
        coefficients = xx[:, best] / (xx[best, best] + ridge[best])
        xy.addr_(coefficients, xy[best].clone(), alpha=-1)
        xx.addr_(coefficients, xx[best].clone(), alpha=-1)
    return chosen


def fit_encoder(x: Tensor, max_channels: int) -> Callable[[Tensor], Tensor]:
    """Return a function that projects maps onto x's top ``max_channels`` principal components.

    The function centres its input first. On x, its output channels have a mean variance of 1. A
    random rotation spreads the variance evenly over the channels, as int8 needs.
    """
    covariance = moments(x, x).xx
    eigenvalues, eigenvectors = torch.linalg.eigh(covariance)  # They are in ascending order.
    variances = eigenvalues[-max_channels:].float()
    directions = eigenvectors[:, -max_channels:].float()
    rotation = torch.linalg.qr(torch.randn(len(variances), len(variances))).Q
    basis = rotation @ directions.T / variances.mean().clamp_min(1e-8).sqrt()
    return lambda maps: F.conv2d(centered(maps), basis[:, :, None, None])
