import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lct_mm.models.layers.groupings import CrossWindows, LocalWindows

sides, windows = st.integers(1, 20), st.integers(1, 9)
kinds = pytest.mark.parametrize('kind', [CrossWindows, LocalWindows])


@kinds
@given(sides, sides, windows)
def test_putting_back_undoes_gathering(kind, height, width, window):
    x = torch.randn(2, height, width, 3)
    groups, _, put_back = kind(window)(x)
    assert torch.equal(put_back(groups), x)


@kinds
@given(sides, sides, windows)
def test_padding_marks_exactly_the_added_tokens(kind, height, width, window):
    groups, padding, _ = kind(window)(torch.ones(1, height, width, 1))
    divides = height % min(window, height) == 0 and width % min(window, width) == 0
    assert (padding is None) == divides
    assert groups.sum() == height * width
    if not divides:
        assert torch.equal(padding, groups[0, :, :, 0] == 0)
        assert not padding.all(dim=1).any()


@given(sides, sides, windows)
def test_cross_windows_make_one_group_for_each_place_in_the_window(height, width, window):
    groups = CrossWindows(window)(torch.ones(1, height, width, 1)).tokens
    assert groups.shape[1] == min(window, height) * min(window, width)
