"""From the weights W of focus groups to their members.

Nothing here adds or multiplies floats, and every tie goes to the lower index. So the same W gives
the same groups on every device.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

#: How often the tokens that a full group has turned away may ask their next choice.
ROUNDS = 2


@dataclass(frozen=True)
class Members:
    """Which of a map's tokens, counted row by row, are in each group."""

    #: (groups, length) tokens. Padding repeats a real token.
    tokens: Tensor
    #: (groups, length) booleans, or None where every group is full.
    padding: Tensor | None = None
    #: Each token's place among the flattened groups, where it has exactly one.
    places: Tensor | None = None

    def table(self, count: int) -> Tensor:
        """(groups, count) booleans: whether the group holds the token."""
        tokens = self.tokens
        if self.padding is not None:
            tokens = torch.where(self.padding, tokens[:, :1], tokens)
        return tokens.new_zeros(len(tokens), count, dtype=torch.bool).scatter(1, tokens, True)


def nearest_cells(grid: tuple[int, int], size: tuple[int, int], device: torch.device) -> Tensor:
    """The cell of W's grid under the centre of each token of a map."""
    rows, columns = (
        (2 * torch.arange(tokens, device=device) + 1) * cells // (2 * tokens)
        for cells, tokens in zip(grid, size, strict=True)
    )
    return (rows[:, None] * grid[1] + columns).flatten()


def top_k(weight: Tensor, cells: Tensor) -> Members:
    """The paper's equation 1. Groups may overlap, and so leave tokens out."""
    count = len(cells)
    length = (count + len(weight) - 1) // len(weight)
    keys = _ordinal(weight)[:, cells] * count - torch.arange(count, device=cells.device)
    return Members(keys.topk(length).indices)


def partition(weight: Tensor, cells: Tensor) -> Members:
    """Put each token in exactly one group, with the groups' lengths at most one apart.

    A token asks for the group that weighs it most, among those with room, and a group takes the
    askers that it weighs most. Whoever is left after a few rounds fills the remaining places.
    """
    count = len(cells)
    weight = weight[:count]  # with more groups than tokens, each token is alone anyway
    groups, length = len(weight), (count + len(weight) - 1) // len(weight)
    names, order = (torch.arange(n, device=cells.device) for n in (groups, count))
    if groups == 1:
        return Members(order[None], None, order)
    sizes = (count - names + groups - 1) // groups
    room, group = sizes, torch.full_like(cells, groups)  # `groups` stands for none yet
    for _ in range(ROUNDS):
        best, choice = weight.masked_fill(room[:, None] == 0, -torch.inf).max(dim=0)
        asked = torch.where(group == groups, choice[cells], groups)
        turn = _turns(asked, (asked << 32) - _ordinal(best)[cells])
        group = torch.where(turn < F.pad(room, (0, 1))[asked], asked, group)
        room = sizes - sizes.new_zeros(groups + 1).index_add(0, group, torch.ones_like(group))[:-1]
    waiting = group == groups
    vacancy = torch.searchsorted(room.cumsum(0), waiting.cumsum(0))
    group = torch.where(waiting, vacancy, group)

    places = group * length + _turns(group, group)
    tokens = order.new_zeros(groups * length).scatter(0, places, order).view(groups, length)
    padding = order[:length] >= sizes[:, None] if count % groups else None
    return Members(tokens, padding, places)


ASSIGNMENTS: dict[str, Callable[[Tensor, Tensor], Members]] = {
    'partition': partition,
    'topk': top_k,
}


def _turns(queues: Tensor, keys: Tensor) -> Tensor:
    """Each token's position in its queue. The keys sort by queue first."""
    order = keys.sort(stable=True).indices
    lined_up = queues[order]
    position = torch.arange(len(order), device=order.device)
    return torch.empty_like(order).scatter(
        0, order, position - torch.searchsorted(lined_up, lined_up)
    )


def _ordinal(values: Tensor) -> Tensor:
    """Integers of 32 bits in the order of the floats, so that a tie-breaker fits beside them."""
    bits = values.float().contiguous().view(torch.int32).long()
    return torch.where(bits < 0, -(bits & 0x7FFFFFFF), bits)
