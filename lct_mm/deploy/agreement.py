"""Checks that a converted model's raw outputs agree with PyTorch's."""

from torch import Tensor

#: The largest :func:`raw_difference` from PyTorch's outputs that counts as rounding.
TOLERANCE = 1e-3


def raw_difference(actual: Tensor, expected: Tensor) -> float:
    """Return the largest difference of two raw outputs, relative to the largest expected value.

    Large values count by their logarithm (``asinh``). Some heads end in an exponential, whose
    largest values would otherwise hide the rest, or overflow.
    """
    actual = actual.double().clamp(-1e30, 1e30).asinh()
    expected = expected.double().clamp(-1e30, 1e30).asinh()
    return ((actual - expected).abs().max() / expected.abs().max().clamp(min=1e-30)).item()
