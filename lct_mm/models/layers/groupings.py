"""Ways of deciding which tokens attend together."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Groups(NamedTuple):
    """The tokens of a feature map, gathered into groups of equal length."""

    #: (batch, groups, length, channels). Every group holds at least one real token.
    tokens: Tensor
    #: (groups, length) booleans that mark the padding tokens, or None if there is no padding.
    padding: Tensor | None
    #: Turns results that are shaped like ``tokens`` into a (batch, height, width, channels) map.
    put_back: Callable[[Tensor], Tensor]


class Grouping(nn.Module, ABC):
    """The base class of the rules that decide which tokens attend to each other."""

    @abstractmethod
    def forward(self, x: Tensor) -> Groups:
        """Gather the tokens of a (batch, height, width, C) map into groups of one length."""


class _Windows(Grouping):
    """Tiles the map with windows, from its top left corner.

    A token's place is then (window row, row inside it, window column, column inside it). Two of
    these four axes name its group, and the other two its position in the group.
    """

    #: The four axes, numbered from 1 in the order above. The two that name the group come first.
    axes: tuple[int, int, int, int]

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def extra_repr(self) -> str:
        return f'size={self.size}'

    def forward(self, x: Tensor) -> Groups:
        _, height, width, _ = x.shape
        rows, window_h, columns, window_w = tiling = self._tiling(height, width)
        pad_bottom = rows * window_h - height
        pad_right = columns * window_w - width
        put_back = partial(self._put_back, height, width)
        if not pad_bottom and not pad_right:
            return Groups(self._group(x, tiling), None, put_back)
        margins = (0, 0, 0, pad_right, 0, pad_bottom)
        is_real = F.pad(torch.ones(1, height, width, 1, device=x.device), margins)
        padding = self._group(is_real, tiling)[0, :, :, 0] == 0
        return Groups(self._group(F.pad(x, margins), tiling), padding, put_back)

    def _put_back(self, height: int, width: int, groups: Tensor) -> Tensor:
        """Undo ``_group``: return the (batch, height, width, channels) map, without its padding."""
        batch, _, _, channels = groups.shape
        rows, window_h, columns, window_w = tiling = self._tiling(height, width)
        grouped_shape = [tiling[axis - 1] for axis in self.axes]
        inverse_axes = [self.axes.index(axis) + 1 for axis in (1, 2, 3, 4)]
        x = groups.reshape(batch, *grouped_shape, channels).permute(0, *inverse_axes, 5)
        return x.reshape(batch, rows * window_h, columns * window_w, channels)[:, :height, :width]

    def _tiling(self, height: int, width: int) -> tuple[int, int, int, int]:
        """Return (rows of windows, window height, columns of windows, window width) for a map.

        A window is never larger than the map. The last row and column may reach beyond the map.
        """
        window_h, window_w = min(self.size, height), min(self.size, width)
        rows, columns = (height + window_h - 1) // window_h, (width + window_w - 1) // window_w
        return rows, window_h, columns, window_w

    def _group(self, x: Tensor, tiling: tuple[int, int, int, int]) -> Tensor:
        """Rearrange a map that whole windows cover into (batch, groups, length, channels)."""
        x = x.reshape(x.shape[0], *tiling, x.shape[-1]).permute(0, *self.axes, 5)
        return x.flatten(3, 4).flatten(1, 2)


class CrossWindows(_Windows):
    """Tokens at the same position inside their windows form a group (the paper's Figure 1c)."""

    axes = (2, 4, 1, 3)


class LocalWindows(_Windows):
    """The tokens of one window form a group (Figure 1b)."""

    axes = (1, 3, 2, 4)


class WholeMap(CrossWindows):
    """All tokens form one group (Figure 1a)."""

    def __init__(self) -> None:
        super().__init__(size=1)
