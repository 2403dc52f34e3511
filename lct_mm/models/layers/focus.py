"""Focus groups (Lukashov): attention inside groups of tokens that are learned in training.

As in the paper, W is the learned weight of each group at each position. It is the parameter
``focus_weight``, of shape (groups, grid height, grid width).
"""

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

#: How far a member's initial weight lies above a non-member's. W's gradient does not depend on W's
#: magnitude, so under Adam halving this margin is the same as doubling W's learning rate.
INITIAL_MARGIN = 0.002
#: The number of map sizes whose groups a deployed layer keeps.
MAX_CACHED_SIZES = 16
STARTS = ('random', 'cross', 'local')


class _StraightThroughProduct(torch.autograd.Function):
    """The paper's operation G: returns ``x`` unchanged, with the gradients of ``x * w`` at w = 1.

    This is how W gets a gradient, although choosing members is not differentiable. ``x`` holds the
    (batch, groups, length, channels) tokens, and ``w`` their (groups, length) weights.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        ctx.dtype = w.dtype
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        (x,) = ctx.saved_tensors
        # The sum is taken in W's precision, because in fp16 it could overflow.
        return grad, (grad.to(ctx.dtype) * x).sum(dim=(0, 3))


class FocusGroups(Grouping):
    """A grouping whose members are chosen by the learned weight W.

    W lies on a fixed grid. On a map of another size, each token takes the nearest cell's weights.

    Args:
        count: The number of groups.
        grid: The (height, width) of W's grid.
        assignment: The rule that chooses the members: ``'partition'`` or ``'topk'``.
        start: The initial groups: ``'random'``, ``'cross'`` or ``'local'``.
    """

    def __init__(self, count: int, grid: tuple[int, int], assignment: str, start: str) -> None:
        super().__init__()
        self.count = count
        self.grid = grid
        self.assignment = arguments.one_of('assignment', assignment, ASSIGNMENTS)
        self.focus_weight = nn.Parameter(
            self.initial_weight(arguments.one_of('start', start, STARTS))
        )
        #: The groups for each map size. It is None until ``enable_cache`` is called.
        self._members_by_size: dict[tuple[int, int], Members] | None = None
        #: In evaluation mode: the last map's size, a copy of W at that time, and the groups.
        self._last_choice: tuple[tuple[int, int], Tensor, Members] | None = None

    def extra_repr(self) -> str:
        return f'count={self.count}, grid={self.grid}, assignment={self.assignment!r}'

    def initial_weight(self, start: str) -> Tensor:
        """Return a new W whose groups are ``'random'``, or ``'cross'`` or ``'local'`` windows."""
        height, width = self.grid
        # Windows arrange the groups in rows and columns, as near to a square as the count allows.
        rows = max(n for n in range(1, math.isqrt(self.count) + 1) if self.count % n == 0)
        if height == 1:
            rows = 1
        columns = self.count // rows
        y, x = torch.arange(height)[:, None], torch.arange(width)
        group_of_cell = {
            'random': torch.randperm(height * width).view(height, width) % self.count,
            'cross': (y % rows) * columns + x % columns,
            'local': (y * rows // height) * columns + x * columns // width,
        }[start]
        is_member = group_of_cell == torch.arange(self.count)[:, None, None]
        # The noise ranks the non-members, and so decides which token a group tries next.
        return INITIAL_MARGIN * (is_member + torch.rand(is_member.shape) / 2)

    def members(self, height: int, width: int) -> Members:
        """Return the members of each group, on a map of this size.

        After :meth:`enable_cache`, they are computed once for each size. Otherwise, in evaluation
        mode on a CPU, the last result is reused while the size and W stay the same.
        """
        if self._members_by_size is None:
            # On a GPU, comparing W with its last value would wait for the device.
            if self.training or not self.focus_weight.is_cpu or is_compiling():
                return self._choose_members(height, width)
            last, weight = self._last_choice, self.focus_weight.detach()
            if not (last and last[0] == (height, width) and torch.equal(last[1], weight)):
                with torch.inference_mode(False):
                    members = self._choose_members(height, width)
                    last = self._last_choice = (height, width), weight.clone(), members
            return last[2]
        if (height, width) not in self._members_by_size:
            if len(self._members_by_size) == MAX_CACHED_SIZES:
                self._members_by_size.clear()
            self._members_by_size[height, width] = self._choose_members(height, width)
        return self._members_by_size[height, width]

    def enable_cache(self) -> None:
        """Cache the groups for each map size from here on, starting with an empty cache.

        This is for inference only. W gets no more gradient, and the cache does not notice a change
        to W, such as an EMA hook swapping the weights.
        """
        self._members_by_size = {}

    def forward(self, x: Tensor) -> Groups:
        _, height, width, _ = x.shape
        members = self.members(int(height), int(width))  # Tracing makes the sizes tensors.
        tokens = x.flatten(1, 2).index_select(1, members.tokens.flatten())
        tokens = tokens.unflatten(1, members.tokens.shape)
        if (
            self._members_by_size is None
            and self.focus_weight.requires_grad
            and torch.is_grad_enabled()
        ):
            cells = nearest_cells(self.grid, (height, width), x.device)[members.tokens]
            tokens = _StraightThroughProduct.apply(
                tokens, self.focus_weight.flatten(1).gather(1, cells)
            )
        return Groups(tokens, members.padding, partial(_put_back, members, (height, width)))

    def _choose_members(self, height: int, width: int) -> Members:
        """Compute the groups on a map of this size from the current W, without any cache."""
        weight = self.focus_weight.detach().flatten(1)
        cells = nearest_cells(self.grid, (height, width), weight.device)
        return ASSIGNMENTS[self.assignment](weight, cells)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> 'FocusGroups':
        """Move or convert the layer, but never to half precision: rounding W would move groups."""

        def keep_precision(tensor: Tensor) -> Tensor:
            converted = fn(tensor)
            return tensor.to(converted.device) if converted.element_size() < 4 else converted

        if self._members_by_size:
            self.enable_cache()  # This drops the groups that were cached on the old device.
        return super()._apply(keep_precision, recurse)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """Load W, resized to this layer's grid."""
        state.update(self.convert_state(state, prefix, None))
        if self._members_by_size:
            self.enable_cache()  # This drops the groups of the old W.
        super()._load_from_state_dict(state, prefix, *rest)

    def convert_state(self, state: dict[str, Tensor], prefix: str, _source: object) -> dict:
        """Return the state-dict entry for W, resized to this grid, or {} if ``state`` has none."""
        key = f'{prefix}focus_weight'
        return {key: self._fit_to_grid(state[key], key)} if key in state else {}

    def _fit_to_grid(self, weight: Tensor, name: str) -> Tensor:
        """Resize a checkpoint's W to this grid, or raise if it has another number of groups.

        mmengine would only warn about a wrong shape, and leave W random.
        """
        if weight.dim() != 3 or len(weight) != self.count:
            raise InputError(
                f'The checkpoint has {len(weight)} focus groups in {name}, and the model has '
                f'{self.count}. Set num_groups as it was in training.'
            )
        return resize_focus_weight(weight, self.grid)


def resize_focus_weight(weight: Tensor, size: tuple[int, int]) -> Tensor:
    """Resize a (groups, height, width) W to a grid of ``size``, by nearest neighbour."""
    cells = nearest_cells((weight.shape[1], weight.shape[2]), size, weight.device)
    return weight.flatten(1)[:, cells].unflatten(1, size)


def _put_back(members: Members, size: tuple[int, int], groups: Tensor) -> Tensor:
    """Return the groups' results as a (batch, height, width, channels) map.

    A token in several groups gets the mean of its results, and a token in no group gets zero.
    """
    results = groups.flatten(1, 2)
    if members.places is not None:
        return results.index_select(1, members.places).unflatten(1, size)
    tokens = members.tokens.flatten()
    count = size[0] * size[1]
    total = results.new_zeros(len(results), count, results.shape[2]).index_add(1, tokens, results)
    groups_per_token = tokens.new_zeros(count).index_add(0, tokens, torch.ones_like(tokens))
    return (total / groups_per_token.clamp(min=1)[:, None]).unflatten(1, size)


def focus_groups(model: nn.Module) -> dict[str, FocusGroups]:
    """Return every ``FocusGroups`` layer of a model, by its module name."""
    return {name: layer for name, layer in model.named_modules() if isinstance(layer, FocusGroups)}


def window_weights(
    model: nn.Module, state: Mapping[str, Any], prefix: str, windows: str
) -> dict[str, Tensor]:
    """Return the W entries that a checkpoint of the model without focus groups is missing.

    Args:
        model: The model into which ``state`` is being loaded.
        state: The checkpoint's state dict.
        prefix: The prefix of the model's keys in ``state``.
        windows: ``'cross'`` or ``'local'``: the windows that the new groups reproduce.

    Returns:
        A W for each focus layer, by its key. The dict is empty if ``state`` has a W for any of
        those layers, or lacks the attention weights of any.
    """
    layers = {prefix + name: layer for name, layer in focus_groups(model).items()}
    if all(
        f'{name}.focus_weight' not in state and f'{name.rpartition(".")[0]}.qkv.weight' in state
        for name in layers
    ):
        return {
            f'{name}.focus_weight': layer.initial_weight(windows) for name, layer in layers.items()
        }
    return {}


class FocusGroupAttention(nn.Module):
    """Multi-head self-attention inside learned groups of tokens, for images or plain sequences.

    A learned weight W, with one entry for each group and position, decides which tokens form each
    group. The groups depend on position alone, not on the input. Exclude W, whose parameter is
    named ``focus_weight``, from weight decay.

    Args:
        embed_dims: The channels of a token.
        num_heads: The number of attention heads, which must divide ``embed_dims``.
        num_groups: The number of groups. It does not change with the number of tokens.
        grid: The positions of W: a sequence's length, or a map's (height, width). W is stretched
            over inputs of any other size.
        assignment: ``'partition'`` puts each token in exactly one group. ``'topk'`` is the paper's
            rule, under which groups may overlap and leave tokens out.
        start: The initial groups: a ``'random'`` partition, or ``'cross'`` or ``'local'`` windows.
        qkv_bias: Whether the query, key and value projections have a bias.

    Example:
        >>> layer = FocusGroupAttention(embed_dims=64, num_heads=4, num_groups=16, grid=(14, 14))
        >>> layer(torch.randn(2, 600, 64), hw_shape=(20, 30)).shape
        torch.Size([2, 600, 64])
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
        arguments.positive('embed_dims', embed_dims)
        arguments.positive('num_heads', num_heads)
        if embed_dims % num_heads:
            raise InputError(f'num_heads ({num_heads}) must divide embed_dims ({embed_dims}).')
        self.embed_dims = embed_dims
        self.is_sequence = not isinstance(grid, Sequence)
        self.grid = arguments.size('grid', (1, grid) if self.is_sequence else grid)
        groups = FocusGroups(
            arguments.positive('num_groups', num_groups), self.grid, assignment, start
        )
        self.attention = GroupedAttention(embed_dims, num_heads, groups, qkv_bias)

    def forward(self, x: Tensor, hw_shape: Sequence[int] | None = None) -> Tensor:
        """Apply attention inside each group.

        Args:
            x: The tokens, as (batch, tokens, embed_dims). A map's tokens go row by row. A sequence
                may have any length.
            hw_shape: The map's (height, width), if it differs from ``grid``. It must be None if
                ``grid`` is a sequence's length.

        Returns:
            A tensor of the same shape as ``x``. No residual is added.
        """
        if x.dim() != 3 or x.shape[2] != self.embed_dims or not x.shape[1]:
            raise InputError(f'Give (batch, tokens, {self.embed_dims}), not {tuple(x.shape)}.')
        if self.is_sequence and hw_shape is not None:
            raise InputError('This grid is a sequence. For maps, give grid=(height, width).')
        if self.is_sequence:
            height, width = 1, x.shape[1]
        else:
            height, width = hw_shape or self.grid
        if height * width != x.shape[1]:
            raise InputError(
                f'{x.shape[1]} tokens do not fill a grid of {height}×{width}. '
                'Pass their own (height, width) as hw_shape.'
            )
        maps = x.unflatten(1, (height, width)).permute(0, 3, 1, 2)
        return self.attention(maps).permute(0, 2, 3, 1).flatten(1, 2)
