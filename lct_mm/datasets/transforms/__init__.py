"""Faster forms of the libraries' slowest augmentations, which draw from the same distributions."""

from importlib import import_module
from typing import Any

from ...common.config_tree import sources

#: By library, the module with a `Fast` subclass of each of its transforms named here.
REPLACED = {
    'mmdet': ('.detection', ('MinIoURandomCrop', 'PhotoMetricDistortion')),
    'mmseg': ('.segmentation', ('RandomCrop', 'PhotoMetricDistortion')),
}

#: Only this fast form gives the very same pixels under one seed. The other crop draws other
#: random numbers, and the colour transforms round differently.
EXACT = 'RandomCrop'


def speed_up_pipelines(dataset: Any, same_pixels: bool = False) -> None:
    """Put the fast forms into a built dataset. Its config stays one that any tool can run."""
    for each in {id(each): each for each in (dataset, *sources(dataset))}.values():
        for step in getattr(getattr(each, 'pipeline', None), 'transforms', ()):
            kind = type(step)
            module, names = REPLACED.get(kind.__module__.partition('.')[0], ('', ()))
            if kind.__name__ in names and (kind.__name__ == EXACT or not same_pixels):
                step.__class__ = getattr(import_module(module, __name__), f'Fast{kind.__name__}')
