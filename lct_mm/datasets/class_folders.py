"""Classification data with one folder of images for each class, as ImageNet has."""

from pathlib import Path
from typing import Any

from mmengine.dataset import BaseDataset
from mmengine.logging import MMLogger
from mmengine.registry import DATASETS

from ..common.errors import InputError, abbreviate
from .images import DATA_ROOT_REMEDY, images_under, warn_of_passed_over
from .listing import is_hidden

IMAGENET_FIRST_AND_LAST = ('n01440764', 'n15075141')


@DATASETS.register_module()
class LcTClassFolders(BaseDataset):
    """A classification dataset of ``data_root/split/CLASS/**/IMAGE``. Other files are skipped.

    Args:
        data_root: The folder that holds the splits.
        split: The folder to read.
        classes_from: The split whose folders, sorted, are the classes. Taking them from one split
            keeps the labels right where another split lacks a class.
        **options: ``pipeline``, ``test_mode`` and the rest of ``BaseDataset``'s arguments.
    """

    #: Every path comes from a folder listing, so the check for missing images is skipped.
    lists_its_files = True

    def __init__(
        self, data_root: str, split: str, classes_from: str = 'train', **options: Any
    ) -> None:
        self.folder = Path(data_root, split)
        self.classes_folder = Path(data_root, classes_from)
        super().__init__(data_root=data_root, **options)

    def load_data_list(self) -> list[dict]:
        """Return each image's path and class number, and set the classes in ``metainfo``."""
        present = _class_folders(self.folder)
        # A validation split can be scored even if the training split is absent.
        names = _class_folders(self.classes_folder) if self.classes_folder.is_dir() else present
        if unknown := [name for name in present if name not in names]:
            raise InputError(
                f'{self.folder} has classes that {self.classes_folder} lacks: '
                f'{abbreviate(unknown)}. Give the folders the same names.'
            )
        given = self._metainfo.get('classes')
        if given and (
            len(given) != len(names) or (set(given) == set(names) and list(given) != names)
        ):
            raise InputError(
                f'metainfo.classes must name the {len(names)} folders in their sorted order '
                f'({abbreviate(names)}). Correct it, or leave it out.'
            )
        self._metainfo['classes'] = tuple(given or _display_names(names))
        passed_over: list[Path] = []
        images = {name: images_under(self.folder / name, passed_over=passed_over) for name in names}
        warn_of_passed_over(passed_over)
        empty = [name for name in names if not images[name]]
        if empty and self.folder == self.classes_folder:
            message = f'{self.folder} has no image of {abbreviate(empty)}, which cannot be learned.'
            MMLogger.get_current_instance().warning(message)
        return [
            dict(img_path=str(path), gt_label=label)
            for label, name in enumerate(names)
            for path in images[name]
        ]


def _class_folders(split: Path) -> list[str]:
    """Return the sorted names of a split's class folders. Raise if there are none."""
    if not split.is_dir():
        raise InputError(f'There is no folder {split}. {DATA_ROOT_REMEDY}')
    names = sorted(
        path.name for path in split.iterdir() if path.is_dir() and not is_hidden(path.name)
    )
    if not names:
        raise InputError(f'{split} has no class folders. Sort its images into one for each class.')
    return names


def _display_names(names: list[str]) -> list[str]:
    """Return ImageNet's class names if ``names`` are its WordNet ids, or else ``names``."""
    if len(names) != 1000 or (names[0], names[-1]) != IMAGENET_FIRST_AND_LAST:
        return names
    from mmpretrain.datasets.categories import IMAGENET_CATEGORIES

    return list(IMAGENET_CATEGORIES)
