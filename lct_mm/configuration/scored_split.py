"""Chooses the split that `lct-mm test` scores."""

import copy

from mmengine import Config

from ..common.config_tree import leaf_datasets
from ..common.errors import InputError


def choose_split(cfg: Config, split: str | None) -> None:
    """Make the config's test loader read the ``'val'``, ``'test'`` or ``'all'`` split, in place.

    With None, the loader stays as it is. Raises an error if the config has no way to read
    ``'test'`` or ``'all'``.
    """
    if split not in (None, 'val', 'test', 'all'):
        raise InputError(f'There is no split {split!r}. Give val, test or all.')
    loader = cfg.get('test_dataloader')
    datasets = list(leaf_datasets(loader['dataset'])) if loader else []
    dataset_types = {dataset.get('type') for dataset in datasets}
    val_dataset = (cfg.get('val_dataloader') or {}).get('dataset')
    if dataset_types == {'LcTDataset'}:
        for dataset in datasets:
            dataset['split'] = split or dataset['split']
    elif split == 'all':
        raise InputError('--split all is for a config that `lct-mm new` wrote. Leave it out.')
    elif split and dataset_types == {'LcTClassFolders'}:
        for dataset in datasets:
            dataset['split'] = split
    elif split == 'val' and val_dataset:
        cfg.test_dataloader = copy.deepcopy(cfg.val_dataloader)
        cfg.test_evaluator = copy.deepcopy(cfg.val_evaluator)
    elif split == 'test' and not (val_dataset and loader and loader['dataset'] != val_dataset):
        raise InputError(
            'The model names no test set beside its validation set. Leave out --split, or give a '
            'config whose test_dataloader reads one.'
        )
