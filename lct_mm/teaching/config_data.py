"""Lists the images of a classifier's config: those to train on, and those that are held out."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmengine import Config
from mmengine.registry import DATASETS

from ..common.config_tree import leaf_datasets
from ..common.errors import InputError, library_errors
from ..datasets import LcTClassFolders, LcTDataset
from ..datasets.custom.manifest import load_manifest
from ..datasets.custom.split_record import SplitRecord
from ..datasets.images import images_under


class LabelledImage(NamedTuple):
    path: Path
    label: int


class ConfigData(NamedTuple):
    #: One epoch of the training set, in which an image may repeat.
    train: list[LabelledImage]
    val: list[LabelledImage]
    #: Every image that the config's datasets know, of any split.
    paths: list[Path]
    metainfo: dict[str, Any]


def read_config_data(cfg: Config) -> ConfigData:
    """Build the config's datasets, and list their images."""
    train_set = _build(cfg.train_dataloader.dataset)
    train = _labelled_images(train_set)
    val = []
    if cfg.get('val_dataloader'):
        val = _labelled_images(_build(cfg.val_dataloader.dataset))
    paths = [image.path for image in (*train, *val)]
    if cfg.get('test_dataloader'):
        test_set = _build(cfg.test_dataloader.dataset)
        paths += [Path(test_set.get_data_info(i)['img_path']) for i in range(len(test_set))]
    for source in leaf_datasets(train_set):
        paths += _images_of_other_splits(source)
    return ConfigData(train, val, list(dict.fromkeys(paths)), train_set.metainfo)


def _build(dataset_cfg: Mapping) -> Any:
    """Build a dataset from its config."""
    with library_errors('A dataset cannot be loaded', 'Check its annotations and its config.'):
        return DATASETS.build(copy.deepcopy(dataset_cfg))


def _labelled_images(dataset: Any) -> list[LabelledImage]:
    """Return the file and the label of each sample of a built dataset. Raise if it has none."""
    samples = [dataset.get_data_info(index) for index in range(len(dataset))]
    if not all('img_path' in sample and 'gt_label' in sample for sample in samples):
        raise InputError(
            '--unlabelled needs a dataset of image files with labels. Write a config for your '
            'files with `lct-mm new`.'
        )
    return [LabelledImage(Path(sample['img_path']), int(sample['gt_label'])) for sample in samples]


def _images_of_other_splits(dataset: Any) -> list[Path]:
    """Return the images that `test --split test` could score, which no data loader names."""
    if isinstance(dataset, LcTDataset):
        manifest = load_manifest(dataset.request, SplitRecord.read(dataset.record_path))
        return [sample.image for sample in manifest.samples]
    if isinstance(dataset, LcTClassFolders) and (folder := dataset.folder.parent / 'test').is_dir():
        return images_under(folder)
    return []
