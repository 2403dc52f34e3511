"""Runs a model on a dummy image, to find out now what training would find out later."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from mmengine import Config
from mmengine.optim import build_optim_wrapper
from torch import nn

from ..common.config_tree import walk
from ..common.console import silence
from ..configuration.dummy_data import dummy_batch
from ..tasks import get_task

#: SSD's unpadded levels need the larger ones.
SIDES = (128, 300, 512)
#: Settings that make a detector slow and change no shape of a layer.
COUNTS = ('nms_pre', 'max_per_img', 'num')
MAX_BOXES = 32


def reduce_for_dry_run(cfg: Config) -> Config:
    """A copy whose detector looks at few boxes, and whose norms need no other process."""
    cfg = deepcopy(cfg)
    fixed_count = any('num_proposals' in node for node in walk(cfg.model))
    for node in walk([cfg.model.get(key) for key in ('train_cfg', 'test_cfg') if not fixed_count]):
        node.update({key: min(node[key], MAX_BOXES) for key in COUNTS if node.get(key, 0) > 0})
    for node in walk(cfg.model):
        if node.get('type') == 'MMSyncBN':
            node['type'] = 'BN'
        if 'clip_border' in node:  # mmdet cannot paste a mask whose box has left the image
            node['clip_border'] = True
    return cfg


@torch.no_grad()
def predict(cfg: Config, model: Any) -> int:
    """Predict, and run the heads that only training uses. Returns the image's side."""
    if proposer := getattr(model, 'rpn_head', None):  # learned proposals are no boxes before this
        proposer.init_weights()
    for side in SIDES:
        try:
            batch = dummy_batch(get_task(cfg), model, 1, (side, side))
            data = model.data_preprocessor(batch, False)
            model(**data, mode='predict')
            if heads := getattr(model, 'auxiliary_head', None):
                maps = model.extract_feat(data['inputs'])
                for head in heads if isinstance(heads, nn.ModuleList) else [heads]:
                    head(maps)
            break
        except RuntimeError as error:
            if side == SIDES[-1] or isinstance(error, NotImplementedError):
                raise
    return side


def build_optimizer(cfg: Config, model: nn.Module) -> None:
    wrapper = cfg.get('optim_wrapper')
    if wrapper and isinstance(wrapper.get('optimizer'), Mapping):
        # The wrapper's own options, such as mixed precision, may need a GPU.
        keys = ('optimizer', 'constructor', 'paramwise_cfg')
        build_optim_wrapper(model, {key: wrapper[key] for key in keys if key in wrapper})


@contextmanager
def isolated() -> Iterator[None]:
    """Keep the models of a dry run from talking, and from moving the caller's random numbers on."""
    with silence(), torch.random.fork_rng([]):
        yield
