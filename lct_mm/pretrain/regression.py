"""Closed-form fits between batches of NCHW maps."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

CHUNK = 16
MAX_SAMPLES = 60_000
#: Ridge penalties, as fractions of each input's variance and of their mean variance. The second
#: stands for rounding noise, which is the same in all channels of a quantised tensor.
OWN_RIDGE, SHARED_RIDGE = 1e-3, 1e-3


class Moments(NamedTuple):
    x_mean: Tensor
    y_mean: Tensor
    xx: Tensor
    xy: Tensor

    @property
    def ridge(self) -> Tensor:
        variance = self.xx.diag()
        return OWN_RIDGE * variance + SHARED_RIDGE * variance.mean() + 1e-12


def in_chunks(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return torch.cat([function(chunk) for chunk in x.split(CHUNK)])


def channel_mean(x: Tensor) -> Tensor:
    return x.mean((0, 2, 3))


def channel_std(x: Tensor) -> Tensor:
    # Several times faster than `std` over three axes.
    return centered(x).square_().mean((0, 2, 3)).sqrt().clamp_min(1e-4)


def channel_peak(x: Tensor) -> Tensor:
    """The largest magnitude that each channel reaches in all but a few of the images."""
    return x.abs().amax((2, 3)).quantile(0.98, dim=0).clamp_min(1e-4)


def centered(x: Tensor) -> Tensor:
    return x - channel_mean(x)[:, None, None]


def matched(fit: Tensor, target: Tensor) -> Tensor:
    """``fit`` with the target's means and deviations.

    Regression shrinks towards the mean, so a rare unit would seldom reach its threshold.
    """
    gain = channel_std(target) / channel_std(fit)
    return centered(fit).mul_(gain[:, None, None]).add_(channel_mean(target)[:, None, None])


def moments(x: Tensor, y: Tensor, kernel: int = 1, stride: int = 1) -> Moments:
    """The means and covariances of x's patches and y's pixels, from a sample of positions."""
    per_image = -(-MAX_SAMPLES // len(x))
    inputs, targets = [], []
    for a, b in zip(x.split(CHUNK), y.split(CHUNK), strict=True):
        if (kernel, stride) != (1, 1):
            a = F.unfold(a, kernel, padding=kernel // 2, stride=stride)
        positions = torch.randperm(b.shape[2] * b.shape[3])[:per_image]
        inputs.append(a.flatten(2).mT[:, positions].flatten(0, 1))
        targets.append(b.flatten(2).mT[:, positions].flatten(0, 1))
    a, b = torch.cat(inputs), torch.cat(targets)
    x_mean, y_mean = a.mean(0), b.mean(0)
    a -= x_mean
    b -= y_mean
    return Moments(x_mean, y_mean, (a.T @ a / len(a)).double(), (a.T @ b / len(a)).double())


def fit_conv(x: Tensor, y: Tensor, kernel: int = 1, stride: int = 1) -> tuple[Tensor, Tensor]:
    """The weight and bias of the convolution that best maps x to y, by ridge regression."""
    found = moments(x, y, kernel, stride)
    weight = torch.linalg.solve(found.xx + found.ridge.diag(), found.xy).T.float()
    return weight.reshape(len(weight), -1, kernel, kernel), found.y_mean - weight @ found.x_mean


def select_channels(x: Tensor, y: Tensor, count: int) -> list[int]:
    """Up to ``count`` channels of x that together explain most of y, by forward selection."""
    found = moments(x, y)
    xx, xy, ridge = found.xx, found.xy, found.ridge
    if count >= len(xx):
        return list(range(len(xx)))
    chosen: list[int] = []
    for _ in range(count):
        gain = torch.linalg.vector_norm(xy, dim=1).square() / (xx.diag() + ridge)
        gain[chosen] = -1
        best = int(gain.argmax())
        chosen.append(best)
        share = xx[:, best] / (xx[best, best] + ridge[best])
        xy.addr_(share, xy[best].clone(), alpha=-1)
        xx.addr_(share, xx[best].clone(), alpha=-1)
    return chosen


def fit_encoder(x: Tensor, room: int) -> Callable[[Tensor], Tensor]:
    """A linear map of x's main components to at most ``room`` channels, of mean variance 1.

    A random rotation spreads the variance evenly over the channels, as int8 needs.
    """
    covariance = moments(x, x).xx
    variances, directions = (each[..., -room:].float() for each in torch.linalg.eigh(covariance))
    rotation = torch.linalg.qr(torch.randn(len(variances), len(variances))).Q
    basis = rotation @ directions.T / variances.mean().clamp_min(1e-8).sqrt()
    return lambda maps: F.conv2d(centered(maps), basis[:, :, None, None])
