"""Which split `test` scores."""

import copy

from mmengine import Config

from ..common.config_tree import sources
from ..common.errors import InputError


def choose_split(cfg: Config, split: str | None) -> None:
    """Point the test loader at ``'val'``, ``'test'`` or ``'all'``, or leave it as it is."""
    if split not in (None, 'val', 'test', 'all'):
        raise InputError(f'There is no split {split!r}. Give val, test or all.')
    loader = cfg.get('test_dataloader')
    datasets = list(sources(loader['dataset'])) if loader else []
    kinds = {each.get('type') for each in datasets}
    validation = (cfg.get('val_dataloader') or {}).get('dataset')
    if kinds == {'LcTDataset'}:
        for each in datasets:
            each['split'] = split or each['split']
    elif split == 'all':
        raise InputError('--split all is for a config that `lct-mm new` wrote. Leave it out.')
    elif split and kinds == {'LcTClassFolders'}:
        for each in datasets:
            each['split'] = split
    elif split == 'val' and validation:
        cfg.test_dataloader = copy.deepcopy(cfg.val_dataloader)
        cfg.test_evaluator = copy.deepcopy(cfg.val_evaluator)
    elif split == 'test' and not (validation and loader and loader['dataset'] != validation):
        raise InputError(
            'The model names no test set beside its validation set. Leave out --split, or give a '
            'config whose test_dataloader reads one.'
        )
