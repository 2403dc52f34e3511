"""Datasets, checks of users' data, and the demo's generated data."""

from .class_folders import LcTClassFolders
from .coco_seg import LcTCocoSegDataset, LcTLoadCocoMask
from .custom.dataset import LcTDataset, LcTLoadMask
from .transforms.shrink import LcTRandomShrink
from .voc_aug import LcTVOCAugDataset

__all__ = [
    'LcTClassFolders',
    'LcTCocoSegDataset',
    'LcTDataset',
    'LcTLoadCocoMask',
    'LcTLoadMask',
    'LcTRandomShrink',
    'LcTVOCAugDataset',
]
