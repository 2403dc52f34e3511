"""Chooses the members of focus groups from their learned weights W.

Nothing here adds or multiplies floats, and every tie goes to the lower index. So the same W gives
the same groups on every device.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

#: The number of rounds in ``partition`` in which tokens without a group may apply to one.
MATCHING_ROUNDS = 2


@dataclass(frozen=True)
class Members:
    """Which of a map's tokens, counted row by row, are in each group."""

    #: (groups, length) token indices. A padding slot holds the index of a real token.
    tokens: Tensor
    #: (groups, length) booleans that mark the padding slots, or None if every group is full.
    padding: Tensor | None = None
    #: Each token's slot in ``tokens.flatten()``, or None if groups may overlap or leave tokens out.
    places: Tensor | None = None

    def table(self, count: int) -> Tensor:
        """Return (groups, count) booleans: whether each group holds each of ``count`` tokens."""
        tokens = self.tokens
        if self.padding is not None:
            tokens = torch.where(self.padding, tokens[:, :1], tokens)
        return tokens.new_zeros(len(tokens), count, dtype=torch.bool).scatter(1, tokens, True)


def nearest_cells(grid: tuple[int, int], size: tuple[int, int], device: torch.device) -> Tensor:
    """Return, for each token of a map of ``size``, the cell of W's ``grid`` under its centre.

    Tokens and cells are both numbered row by row.
    """
    rows, columns = (
        (2 * torch.arange(tokens, device=device) + 1) * cells // (2 * tokens)
        for cells, tokens in zip(grid, size, strict=True)
    )
    return (rows[:, None] * grid[1] + columns).flatten()


def top_k(weight: Tensor, cells: Tensor) -> Members:
    """Give each group the k tokens that it weighs most, with k = ceil(tokens / groups).

    This is the paper's equation 1. Groups may overlap, and so leave tokens out. The arguments are
    those of :func:`partition`.
    """
    count = len(cells)
    length = (count + len(weight) - 1) // len(weight)
    keys = _sortable_integers(weight)[:, cells] * count - torch.arange(count, device=cells.device)
    return Members(keys.topk(length).indices)


def partition(weight: Tensor, cells: Tensor) -> Members:
    """Put each token in exactly one group, with the groups' lengths at most one apart.

    In each round, every token without a group applies to the group that weighs it most, among those
    with room. A group accepts the applicants that it weighs most, until it is full. The tokens that
    are left after the last round fill the remaining slots in order.

    Args:
        weight: W, flattened to (groups, cells).
        cells: Each token's cell, from :func:`nearest_cells`.
    """
    count = len(cells)
    weight = weight[:count]  # With more groups than tokens, each token is alone anyway.
    num_groups = len(weight)
    length = (count + num_groups - 1) // num_groups
    group_ids = torch.arange(num_groups, device=cells.device)
    token_ids = torch.arange(count, device=cells.device)
    if num_groups == 1:
        return Members(token_ids[None], None, token_ids)
    sizes = (count - group_ids + num_groups - 1) // num_groups
    room = sizes
    no_group = num_groups  # This id is one past the last group's.
    group = torch.full_like(cells, no_group)
    for _ in range(MATCHING_ROUNDS):
        best_weight, best_group = weight.masked_fill(room[:, None] == 0, -torch.inf).max(dim=0)
        applied_to = torch.where(group == no_group, best_group[cells], no_group)
        # These keys sort the tokens by group, and inside a group by falling weight.
        keys = (applied_to << 32) - _sortable_integers(best_weight)[cells]
        accepted = _queue_positions(applied_to, keys) < F.pad(room, (0, 1))[applied_to]
        group = torch.where(accepted, applied_to, group)
        filled = sizes.new_zeros(num_groups + 1).index_add(0, group, torch.ones_like(group))
        room = sizes - filled[:-1]
    waiting = group == no_group
    group_with_room = torch.searchsorted(room.cumsum(0), waiting.cumsum(0))
    group = torch.where(waiting, group_with_room, group)

    places = group * length + _queue_positions(group, group)
    slots = token_ids.new_zeros(num_groups * length)
    tokens = slots.scatter(0, places, token_ids).view(num_groups, length)
    padding = token_ids[:length] >= sizes[:, None] if count % num_groups else None
    return Members(tokens, padding, places)


ASSIGNMENTS: dict[str, Callable[[Tensor, Tensor], Members]] = {
    'partition': partition,
    'topk': top_k,
}


def _queue_positions(queues: Tensor, keys: Tensor) -> Tensor:
    """Return each token's position, from 0, among the tokens with the same value in ``queues``.

    Tokens are ordered by rising ``keys``, and then by index. Sorting by ``keys`` must also sort
    ``queues``.
    """
    order = keys.sort(stable=True).indices
    lined_up = queues[order]
    position = torch.arange(len(order), device=order.device)
    return torch.empty_like(order).scatter(
        0, order, position - torch.searchsorted(lined_up, lined_up)
    )


def _sortable_integers(values: Tensor) -> Tensor:
    """Map floats to integers that sort in the same order.

    The results need 32 bits but are int64, which leaves room to add a second sort key.
    """
    bits = values.float().contiguous().view(torch.int32).long()
    return torch.where(bits < 0, -(bits & 0x7FFFFFFF), bits)
