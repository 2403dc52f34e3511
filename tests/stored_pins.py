"""Measures what a stored config does with its data. The archive's script and its tests share it."""

import random
from pathlib import Path

import numpy as np
import torch
from mmengine.registry import init_default_scope

from lct_mm.configuration.reading import read_config
from lct_mm.engine.dataloaders import build_loader


def describe_data(config):
    """Return, for each split, each image's name and its pixels as the model gets them.

    The pixels are given as their shape and a 4×4 thumbnail. The augmentation is seeded.
    """
    cfg = read_config(config)
    init_default_scope(cfg.default_scope)
    described = {}
    for split in ('train', 'val'):
        dataset = build_loader(
            cfg[f'{split}_dataloader'], split == 'train', cfg.fast_training
        ).dataset
        described[split] = {}
        for index in range(len(dataset)):
            random.seed(0)
            np.random.seed(0)
            sample = dataset[index]
            pixels = sample['inputs'].float()
            name = Path(sample['data_samples'].img_path).relative_to(cfg.data_root).as_posix()
            thumbnail = torch.nn.functional.adaptive_avg_pool2d(pixels, 4).round().int()
            described[split][name] = dict(
                shape=list(pixels.shape), thumbnail=thumbnail.flatten().tolist()
            )
    return described
