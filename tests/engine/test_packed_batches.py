import pytest
import torch
from mmengine.registry import init_default_scope
from mmengine.structures import BaseDataElement

from lct_mm.configuration.overrides import load_config
from lct_mm.engine.dataloaders import build_loader


def plain(node):
    if isinstance(node, BaseDataElement):
        return type(node), plain(dict(node.all_items()))
    if isinstance(node, dict):
        return {key: plain(value) for key, value in node.items()}
    if isinstance(node, list):
        return list(map(plain, node))
    node = getattr(node, 'tensor', node)
    return (node.dtype, node.shape, node.numpy().tobytes()) if torch.is_tensor(node) else repr(node)


@pytest.mark.parametrize('task', ['cls', 'det', 'seg'])
def test_a_worker_delivers_the_batches_that_this_process_would_make(project_of, task):
    project = project_of(task)
    cfg = load_config(project.config, data_root=project.data)
    init_default_scope(cfg.default_scope)
    own, delivered = (
        list(build_loader(dict(cfg.val_dataloader, batch_size=2, num_workers=count), False))
        for count in (0, 1)
    )
    assert plain(delivered) == plain(own)
