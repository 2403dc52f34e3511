import torch

from lct_mm.pretrain.cache import OutputCache


def test_each_row_is_computed_once_also_across_runs(tmp_path):
    computed = []

    def get(*indices):
        def compute(inputs):
            computed.extend(inputs.tolist())
            return inputs[:, None] + torch.arange(1.0, 13.0)

        indices = torch.tensor(indices)
        rows = OutputCache(tmp_path / 'cache.bin', 12).get(indices, indices, compute)
        assert rows[:, 0].tolist() == (indices + 1).tolist()
        assert rows[:, -1].tolist() == (indices + 12).tolist()

    get(7, 2)
    get(2, 3, 7, 9)
    assert computed == [7, 2, 3, 9]

    path = tmp_path / 'cache.bin'
    path.write_bytes(path.read_bytes()[:-10])  # as if the run had been killed while writing
    get(7, 9)
    assert computed[4:] == [9]
