"""Focus groups: tokens that attend together because training put them together (Lukashov)."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ...common.errors import InputError
from ...upstream.dynamo import is_compiling
from .. import arguments
from .attention import GroupedAttention
from .groupings import Grouping, Groups
from .membership import ASSIGNMENTS, Members, nearest_cells

#: How far a member's weight starts above the others. G's gradient does not depend on W's values,
#: so under Adam halving this is the same as doubling W's learning rate.
LEAD = 0.002
CACHED_SIZES = 16
STARTS = ('random', 'cross', 'local')


class G(torch.autograd.Function):
    """The paper's operation: ``x`` itself, with the gradients of ``x * w`` at ``w = 1``.

    Takes (batch, groups, length, C) tokens and their (groups, length) weights.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        ctx.dtype = w.dtype
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        (x,) = ctx.saved_tensors
        return grad, (grad.to(ctx.dtype) * x).sum(dim=(0, 3))  # in fp16 the sum could overflow


class FocusGroups(Grouping):
    """Groups chosen by a learned W, which lies on a grid that is stretched over any map."""

    def __init__(self, count: int, grid: tuple[int, int], assignment: str, start: str) -> None:
        super().__init__()
        self.count, self.grid = count, grid
        self.assignment = arguments.one_of('assignment', assignment, ASSIGNMENTS)
        self.focus_weight = nn.Parameter(self.pattern(arguments.one_of('start', start, STARTS)))
        self._fixed: dict[tuple[int, int], Members] | None = None
        #: In evaluation mode: the last map's size, W at that time, and its groups.
        self._last: tuple[tuple[int, int], Tensor, Members] | None = None

    def extra_repr(self) -> str:
        return f'count={self.count}, grid={self.grid}, assignment={self.assignment!r}'

    def pattern(self, start: str) -> Tensor:
        """A W whose groups are a random partition, cross-windows or local windows."""
        height, width = self.grid
        down = max(n for n in range(1, math.isqrt(self.count) + 1) if self.count % n == 0)
        down = down if height > 1 else 1
        across = self.count // down
        y, x = torch.arange(height)[:, None], torch.arange(width)
        group = {
            'random': torch.randperm(height * width).view(height, width) % self.count,
            'cross': y % down * across + x % across,
            'local': y * down // height * across + x * across // width,
        }[start]
        member = group == torch.arange(self.count)[:, None, None]
        # The noise decides which outsider a group tries next.
        return LEAD * (member + torch.rand(member.shape) / 2)

    def members(self, height: int, width: int) -> Members:
        """The groups on a map of this size."""
        if self._fixed is None:
            # On a GPU, comparing W would wait for the device.
            if self.training or not self.focus_weight.is_cpu or is_compiling():
                return self._choose(height, width)
            last, weight = self._last, self.focus_weight.detach()
            if not (last and last[0] == (height, width) and torch.equal(last[1], weight)):
                with torch.inference_mode(False):
                    last = self._last = (height, width), weight.clone(), self._choose(height, width)
            return last[2]
        if (height, width) not in self._fixed:
            if len(self._fixed) == CACHED_SIZES:
                self._fixed.clear()
            self._fixed[height, width] = self._choose(height, width)
        return self._fixed[height, width]

    def fix(self) -> None:
        """Choose each size's groups once. Not while training: an EMA swaps weights unnoticed."""
        self._fixed = {}

    def forward(self, x: Tensor) -> Groups:
        _, height, width, _ = x.shape
        members = self.members(int(height), int(width))  # they are tensors while tracing
        tokens = x.flatten(1, 2).index_select(1, members.tokens.flatten())
        tokens = tokens.unflatten(1, members.tokens.shape)
        if self._fixed is None and self.focus_weight.requires_grad and torch.is_grad_enabled():
            cells = nearest_cells(self.grid, (height, width), x.device)[members.tokens]
            tokens = G.apply(tokens, self.focus_weight.flatten(1).gather(1, cells))
        return Groups(tokens, members.padding, partial(_send_back, members, (height, width)))

    def _choose(self, height: int, width: int) -> Members:
        weight = self.focus_weight.detach().flatten(1)
        cells = nearest_cells(self.grid, (height, width), weight.device)
        return ASSIGNMENTS[self.assignment](weight, cells)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> 'FocusGroups':
        """Keep W in fp32 through ``half()``, since rounding it would change the groups."""

        def keep_precision(tensor: Tensor) -> Tensor:
            converted = fn(tensor)
            return tensor.to(converted.device) if converted.element_size() < 4 else converted

        if self._fixed:
            self.fix()
        return super()._apply(keep_precision, recurse)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        state.update(self.convert_state(state, prefix, None))
        if self._fixed:
            self.fix()
        super()._load_from_state_dict(state, prefix, *rest)

    def convert_state(self, state: dict[str, Tensor], prefix: str, _source: object) -> dict:
        """A checkpoint's W, if it has one, on this layer's grid."""
        key = f'{prefix}focus_weight'
        return {key: self._fit_to_grid(state[key], key)} if key in state else {}

    def _fit_to_grid(self, weight: Tensor, name: str) -> Tensor:
        """A checkpoint's W on this grid. mmengine would warn of a misfit and leave W random."""
        if weight.dim() != 3 or len(weight) != self.count:
            raise InputError(
                f'The checkpoint has {len(weight)} focus groups in {name}, and the model has '
                f'{self.count}. Set num_groups as it was in training.'
            )
        return stretched(weight, self.grid)


def stretched(weight: Tensor, size: tuple[int, int]) -> Tensor:
    """A (groups, height, width) W on a grid of another size."""
    cells = nearest_cells((weight.shape[1], weight.shape[2]), size, weight.device)
    return weight.flatten(1)[:, cells].unflatten(1, size)


def _send_back(members: Members, size: tuple[int, int], groups: Tensor) -> Tensor:
    """Each token gets the mean of its results, or zero if no group holds it."""
    results = groups.flatten(1, 2)
    if members.places is not None:
        return results.index_select(1, members.places).unflatten(1, size)
    tokens, count = members.tokens.flatten(), size[0] * size[1]
    total = results.new_zeros(len(results), count, results.shape[2]).index_add(1, tokens, results)
    holders = tokens.new_zeros(count).index_add(0, tokens, torch.ones_like(tokens))
    return (total / holders.clamp(min=1)[:, None]).unflatten(1, size)


def focus_groups(model: nn.Module) -> dict[str, FocusGroups]:
    """Every layer of focus groups in a model, by its name."""
    return {name: each for name, each in model.named_modules() if isinstance(each, FocusGroups)}


def window_weights(
    model: nn.Module, state: Mapping[str, Any], prefix: str, windows: str
) -> dict[str, Tensor]:
    """If ``state`` has the model's attention but no W, each W of cross or local windows."""
    layers = {prefix + name: layer for name, layer in focus_groups(model).items()}
    if all(
        f'{name}.focus_weight' not in state and f'{name.rpartition(".")[0]}.qkv.weight' in state
        for name in layers
    ):
        return {f'{name}.focus_weight': layer.pattern(windows) for name, layer in layers.items()}
    return {}


class FocusGroupAttention(nn.Module):
    """Multi-head attention inside learned groups of tokens, for images or plain sequences.

    Maps (batch, tokens, embed_dims) to the same shape, without the residual.

    Args:
        embed_dims: The width of a token.
        num_heads: The heads of the attention.
        num_groups: How many groups there are, whatever the number of tokens.
        grid: What W is laid out on: a sequence's length, or a map's (height, width).
        assignment: ``'partition'`` puts each token in exactly one group. ``'topk'`` is the
            paper's rule, under which groups may overlap and leave tokens out.
        start: The first groups: a ``'random'`` partition, or ``'cross'`` or ``'local'`` windows.
        qkv_bias: Give q, k and v a bias.
    """

    def __init__(
        self,
        embed_dims: int,
        num_heads: int,
        num_groups: int,
        grid: int | Sequence[int],
        assignment: str = 'partition',
        start: str = 'random',
        qkv_bias: bool = False,
    ) -> None:
        super().__init__()
        if arguments.positive('embed_dims', embed_dims) % arguments.positive(
            'num_heads', num_heads
        ):
            raise InputError(f'num_heads ({num_heads}) must divide embed_dims ({embed_dims}).')
        self.embed_dims = embed_dims
        self.is_sequence = not isinstance(grid, Sequence)
        self.grid = arguments.size('grid', (1, grid) if self.is_sequence else grid)
        groups = FocusGroups(
            arguments.positive('num_groups', num_groups), self.grid, assignment, start
        )
        self.attention = GroupedAttention(embed_dims, num_heads, groups, qkv_bias)

    def forward(self, x: Tensor, hw_shape: Sequence[int] | None = None) -> Tensor:
        """``hw_shape`` is the map's size, if not the grid's. A sequence may have any length."""
        if x.dim() != 3 or x.shape[2] != self.embed_dims or not x.shape[1]:
            raise InputError(f'Give (batch, tokens, {self.embed_dims}), not {tuple(x.shape)}.')
        if self.is_sequence and hw_shape is not None:
            raise InputError('This grid is a sequence. For maps, give grid=(height, width).')
        height, width = (1, x.shape[1]) if self.is_sequence else hw_shape or self.grid
        if height * width != x.shape[1]:
            raise InputError(
                f'{x.shape[1]} tokens do not fill a grid of {height}×{width}. '
                'Pass their own (height, width) as hw_shape.'
            )
        maps = x.unflatten(1, (height, width)).permute(0, 3, 1, 2)
        return self.attention(maps).permute(0, 2, 3, 1).flatten(1, 2)
