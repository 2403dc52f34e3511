"""Faster versions of mmdet's and mmseg's slowest augmentations, with the same distributions."""

from importlib import import_module
from typing import Any

from ...common.config_tree import leaf_datasets

#: For each library, a module of this package and the transforms that have a `Fast` subclass in it.
REPLACED = {
    'mmdet': ('.detection', ('MinIoURandomCrop', 'PhotoMetricDistortion')),
    'mmseg': ('.segmentation', ('RandomCrop', 'PhotoMetricDistortion')),
}

#: The only transform that `same_pixels` replaces. The fast detection crop draws different random
#: numbers, and the fast colour transforms may round differently.
EXACT_TRANSFORM = 'RandomCrop'


def speed_up_pipelines(dataset: Any, same_pixels: bool = False) -> None:
    """Replace slow transforms in a built dataset's pipelines with their fast versions, in place.

    The config is not changed, so any OpenMMLab tool can still run it.

    Args:
        dataset: A built dataset, which may wrap others.
        same_pixels: Replace only the transforms whose output stays identical for the same seed.
    """
    datasets = {id(member): member for member in (dataset, *leaf_datasets(dataset))}
    for member in datasets.values():
        for step in getattr(getattr(member, 'pipeline', None), 'transforms', ()):
            name = type(step).__name__
            library = type(step).__module__.partition('.')[0]
            module, replaceable = REPLACED.get(library, ('', ()))
            if name in replaceable and (name == EXACT_TRANSFORM or not same_pixels):
                step.__class__ = getattr(import_module(module, __name__), f'Fast{name}')
