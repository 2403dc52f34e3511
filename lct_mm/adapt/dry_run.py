"""Runs a model on a dummy image, to find a config's errors before training starts."""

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

#: The image sides to try, in order. SSD's extra levels have no padding, and need the larger sides.
SIDES = (128, 300, 512)
#: The settings that count boxes. Large values slow a detector down, and change no layer's shape.
BOX_COUNT_KEYS = ('nms_pre', 'max_per_img', 'num')
#: A dry run lowers each of those settings to at most this value.
MAX_BOXES = 32


def reduce_for_dry_run(cfg: Config) -> Config:
    """Return a copy of the config whose model runs quickly in a single process.

    A detector handles at most ``MAX_BOXES`` boxes, unless it learns a fixed number of proposals.
    ``MMSyncBN`` becomes plain BatchNorm, and decoded boxes are clipped to the image.
    """
    cfg = deepcopy(cfg)
    learns_proposals = any('num_proposals' in node for node in walk(cfg.model))
    if not learns_proposals:
        for node in walk([cfg.model.get('train_cfg'), cfg.model.get('test_cfg')]):
            for key in BOX_COUNT_KEYS:
                if node.get(key, 0) > 0:
                    node[key] = min(node[key], MAX_BOXES)
    for node in walk(cfg.model):
        if node.get('type') == 'MMSyncBN':
            node['type'] = 'BN'
        if 'clip_border' in node:
            # mmdet cannot paste a mask whose box lies outside the image.
            node['clip_border'] = True
    return cfg


@torch.no_grad()
def predict(cfg: Config, model: Any) -> int:
    """Run the model's prediction, and its auxiliary heads, on a dummy image.

    Returns:
        The first of ``SIDES`` at which the model runs. If there is none, the last error is raised.
    """
    if rpn_head := getattr(model, 'rpn_head', None):
        # Learned proposals, such as Sparse R-CNN's, are valid boxes only after initialisation.
        rpn_head.init_weights()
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


def check_optimizer_builds(cfg: Config, model: nn.Module) -> None:
    """Build the config's optimiser and discard it, so that its errors are raised now.

    A config without a single optimiser is not checked.
    """
    wrapper = cfg.get('optim_wrapper')
    if wrapper and isinstance(wrapper.get('optimizer'), Mapping):
        # The wrapper's other options are left out, because mixed precision may need a GPU.
        keys = ('optimizer', 'constructor', 'paramwise_cfg')
        build_optim_wrapper(model, {key: wrapper[key] for key in keys if key in wrapper})


@contextmanager
def isolated() -> Iterator[None]:
    """Silence the output inside the block, and restore PyTorch's CPU random state after it."""
    with silence(), torch.random.fork_rng([]):
        yield
