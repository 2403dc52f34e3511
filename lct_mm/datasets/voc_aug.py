"""PASCAL VOC 2012, augmented with SBD's masks, in the layout of mmseg's converter."""

from pathlib import Path
from typing import Any

from mmengine.registry import DATASETS

from ..common.errors import InputError
from .voc import VOCClassesDataset

IMAGES, MASKS, AUG_MASKS = 'JPEGImages', 'SegmentationClass', 'SegmentationClassAug'
LISTS = 'ImageSets/Segmentation'

PREPARE = (
    'Make the set with `lct-mm prepare voc-aug VOC SBD`, or pass the folder of a prepared one '
    'as --data-root.'
)


def read_ids(path: Path) -> list[str]:
    return path.read_text('utf-8-sig').split()


def training_ids(*lists: list[str], val: list[str]) -> list[str]:
    """Every id listed, less VOC's validation images, most of which SBD trains on."""
    return sorted(set().union(*lists) - set(val))


@DATASETS.register_module()
class LcTVOCAugDataset(VOCClassesDataset):
    """Reads what ``lct-mm prepare voc-aug`` or mmseg's converter wrote.

    Args:
        data_root: The folder that holds ``JPEGImages``.
        split: ``'trainaug'``, or another of VOC's lists, such as ``'val'``.
        **options: ``pipeline``, ``test_mode`` and the rest of ``BaseDataset``'s arguments.
    """

    def __init__(self, data_root: str, split: str, **options: Any) -> None:
        self.root, self.split = Path(data_root), split
        super().__init__(data_root=data_root, **options)

    def load_data_list(self) -> list[dict]:
        ids = self._ids(self.split)
        vocs_own = set() if self.split == 'aug' else set(ids)
        if self.split == 'trainaug':
            vocs_own = set(self._ids('train'))
            ids = training_ids(ids, val=self._ids('val'))
        return [
            dict(
                img_path=str(self.root / IMAGES / f'{id_}.jpg'),
                seg_map_path=str(
                    self.root / (MASKS if id_ in vocs_own else AUG_MASKS) / f'{id_}.png'
                ),
            )
            for id_ in ids
        ]

    def _ids(self, split: str) -> list[str]:
        path = self.root / LISTS / f'{split}.txt'
        if not path.is_file():
            raise InputError(f'{path} is missing. {PREPARE}')
        return read_ids(path)
