"""PASCAL VOC 2012, augmented with SBD's masks, in the layout of mmseg's converter."""

from pathlib import Path
from typing import Any

from mmengine.registry import DATASETS

from ..common.errors import InputError
from .voc import VOCClassesDataset

IMAGES = 'JPEGImages'
MASKS = 'SegmentationClass'
#: The folder of the masks that are converted from SBD.
AUG_MASKS = 'SegmentationClassAug'
LISTS = 'ImageSets/Segmentation'

PREPARE_REMEDY = (
    'Make the set with `lct-mm prepare voc-aug VOC SBD`, or pass the folder of a prepared one '
    'as --data-root.'
)


def read_ids(path: Path) -> list[str]:
    """Return the image ids in a split list."""
    return path.read_text('utf-8-sig').split()


def training_ids(*lists: list[str], val: list[str]) -> list[str]:
    """Return the sorted ids of all the lists, without those in ``val``.

    SBD's lists include most of VOC's validation images, which must not be trained on.
    """
    return sorted(set().union(*lists) - set(val))


@DATASETS.register_module()
class LcTVOCAugDataset(VOCClassesDataset):
    """The VOC-AUG segmentation dataset, from ``lct-mm prepare voc-aug`` or mmseg's converter.

    Args:
        data_root: The folder that holds ``JPEGImages``.
        split: ``'trainaug'``, or another of VOC's lists, such as ``'val'``.
        **options: ``pipeline``, ``test_mode`` and the rest of ``BaseDataset``'s arguments.
    """

    def __init__(self, data_root: str, split: str, **options: Any) -> None:
        self.root = Path(data_root)
        self.split = split
        super().__init__(data_root=data_root, **options)

    def load_data_list(self) -> list[dict]:
        """Return each image's path and mask path. VOC's own mask is preferred to SBD's."""
        ids = self._read_split(self.split)
        with_voc_mask = set() if self.split == 'aug' else set(ids)
        if self.split == 'trainaug':
            with_voc_mask = set(self._read_split('train'))
            ids = training_ids(ids, val=self._read_split('val'))
        return [
            dict(
                img_path=str(self.root / IMAGES / f'{image_id}.jpg'),
                seg_map_path=str(
                    self.root
                    / (MASKS if image_id in with_voc_mask else AUG_MASKS)
                    / f'{image_id}.png'
                ),
            )
            for image_id in ids
        ]

    def _read_split(self, split: str) -> list[str]:
        """Return the image ids of a split, or raise an error that says how to prepare the data."""
        path = self.root / LISTS / f'{split}.txt'
        if not path.is_file():
            raise InputError(f'{path} is missing. {PREPARE_REMEDY}')
        return read_ids(path)
