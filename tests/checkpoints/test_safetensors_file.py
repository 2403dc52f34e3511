import pytest
import torch

from lct_mm.checkpoints.io import DamagedCheckpointError, read_checkpoint, write_checkpoint


def test_weights_and_meta_come_back_as_they_were(tmp_path):
    weight = torch.randn(4, 3, 2, 2).contiguous(memory_format=torch.channels_last)
    meta = dict(spec=dict(sizes=(7, 4), steps=[dict(scale=(1, 2))], name=None))
    write_checkpoint(dict(state_dict=dict(w=weight), meta=meta), path := tmp_path / 'a.safetensors')
    checkpoint = read_checkpoint(path)
    assert torch.equal(checkpoint['state_dict']['w'], weight)
    assert checkpoint['meta'] == meta

    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(DamagedCheckpointError, match='truncated'):
        read_checkpoint(path)
