import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lct_mm.models.layers.membership import nearest_cells, partition, top_k

sides, counts, seeds = st.integers(1, 12), st.integers(1, 20), st.integers(0, 999)
sizes = st.tuples(sides, sides)


def tied_weights(groups, grid, seed):
    """Return a W with many ties: it has only seven distinct values, of both signs."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(-3, 4, (groups, math.prod(grid)), generator=generator) / 7


@given(counts, sizes, sizes, seeds)
def test_top_k_is_equation_1_with_ties_to_the_lower_index(groups, grid, size, seed):
    weight, cells = tied_weights(groups, grid, seed), nearest_cells(grid, size, 'cpu')
    length = math.ceil(len(cells) / groups)
    expected = [
        sorted(range(len(cells)), key=lambda token, row=row: -row[token])[:length]
        for row in weight[:, cells].tolist()
    ]
    assert top_k(weight, cells).tokens.tolist() == expected


@given(counts, sizes, sizes, seeds)
def test_a_partition_holds_each_token_once_in_even_groups(groups, grid, size, seed):
    count = math.prod(size)
    members = partition(tied_weights(groups, grid, seed), nearest_cells(grid, size, 'cpu'))
    table = members.table(count)
    assert table.sum(dim=0).tolist() == [1] * count
    assert len(table) == min(groups, count)
    assert table.sum(dim=1).max() - table.sum(dim=1).min() <= 1
    assert members.tokens.flatten()[members.places].tolist() == list(range(count))
    real = torch.ones_like(members.tokens) if members.padding is None else ~members.padding
    assert real.flatten().nonzero().flatten().tolist() == sorted(members.places.tolist())


def test_a_full_group_keeps_the_tokens_it_weighs_most_and_the_rest_take_their_next_choice():
    weight = torch.tensor([[9, 7, 8, 6, 0, 0], [0, 1, 0, 2, 5, 0], [0, 2, 0, 1, 0, 5]]) - 4.0
    assert partition(weight, torch.arange(6)).tokens.tolist() == [[0, 2], [3, 4], [1, 5]]


@given(sizes, sizes)
def test_the_grid_is_stretched_as_nearest_neighbours(grid, size):
    cells = nearest_cells(grid, size, 'cpu').view(size)
    for axis, index in enumerate((cells[:, 0] // grid[1], cells[0] % grid[1])):
        centres = (torch.arange(size[axis]) + 0.5) / size[axis] * grid[axis]
        assert (centres - (index + 0.5)).abs().max() <= 0.5 + 1e-5


@pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')
@pytest.mark.parametrize('choose', [partition, top_k])
def test_a_gpu_breaks_ties_as_the_cpu_does(choose):
    weight, cells = tied_weights(49, (56, 56), 0), nearest_cells((56, 56), (200, 336), 'cpu')
    assert torch.equal(
        choose(weight.cuda(), cells.cuda()).tokens.cpu(), choose(weight, cells).tokens
    )
