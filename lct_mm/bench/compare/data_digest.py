"""Computes a digest of a run's data, to detect that the data has changed."""

import copy
import hashlib
from typing import Any

from mmengine import Config
from mmengine.registry import DATASETS, DefaultScope

from ...common import console
from ...common.config_tree import leaf_datasets
from ...common.errors import InputError, library_errors
from ...datasets.digest import sample_digests


def build_sources(cfg: Config, split: str) -> list[Any]:
    """Build each dataset of a split that reads files, without its pipeline."""
    with (
        DefaultScope.overwrite_default_scope(cfg.get('default_scope')),
        library_errors(f'The {split} set cannot be loaded', 'Check its config.'),
        console.silence(),
    ):
        configs = leaf_datasets(cfg[f'{split}_dataloader']['dataset'])
        return [DATASETS.build(dict(copy.deepcopy(source), pipeline=[])) for source in configs]


def data_digest(cfg: Config, split: str) -> str:
    """Return a digest of a split's labels, masks and images, or '' if it cannot be loaded."""
    try:
        datasets = build_sources(cfg, split)
    except InputError:
        # A run that needs this split reports the error itself. A finished run may not need it.
        return ''
    samples = sorted(digest for dataset in datasets for digest in sample_digests(dataset))
    return hashlib.sha256(b''.join(samples)).hexdigest()
