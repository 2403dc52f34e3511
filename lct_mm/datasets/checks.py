"""Checks a dataset before the first step, so that no fault appears in the middle of an epoch."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmcv.transforms import LoadImageFromFile
from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS

from ..common.config_tree import leaf_datasets
from ..common.errors import MALFORMED_CONTENT_ERRORS, InputError, abbreviate, as_input_error
from .images import DATA_ROOT_REMEDY
from .loaders import CheckedLoader, ImageLoader

#: The dataset types that download themselves, so that their folder need not exist yet.
SELF_DOWNLOADING = ('CIFAR10', 'CIFAR100', 'MNIST')


def annotation_file(dataset_cfg: Mapping) -> Path | None:
    """Return the path of a dataset config's ``ann_file``, or None if it has no local one."""
    root = dataset_cfg.get('data_root') or ''
    name = dataset_cfg.get('ann_file')
    if not isinstance(name, str) or not name or dataset_cfg.get('backend_args'):
        return None
    return None if '://' in root + name else Path(root, name)


def check_paths(dataset_cfg: Mapping) -> None:
    """Raise an ``InputError`` if a dataset config's local folder or annotation file is missing."""
    for source in leaf_datasets(dataset_cfg):
        path = annotation_file(source)
        root = str(source.get('data_root') or '')
        is_local = root and '://' not in root and not source.get('backend_args')
        # This dataset raises an error of its own, which says how to prepare it.
        needs_preparing = source.get('type') == 'LcTVOCAugDataset'
        downloads = str(source.get('type')).endswith(SELF_DOWNLOADING)
        if (
            is_local
            and not downloads
            and not needs_preparing
            and not Path(root).is_dir()
            and not (path and path.exists())
        ):
            holds = f': it should hold {path}' if path else ''
            raise InputError(f'There is no dataset folder {root}{holds}. {DATA_ROOT_REMEDY}')
        if path and not path.exists():
            raise InputError(f'The annotation file {path} is missing. {DATA_ROOT_REMEDY}')


def check_categories(dataset_cfg: Mapping) -> None:
    """Check that a COCO file lists the config's classes, in the config's order.

    mmdet numbers the labels in the file's order, but names them in the config's order.
    """
    for source in leaf_datasets(dataset_cfg):
        path = annotation_file(source)
        if path is None or source.get('type') not in ('CocoDataset', 'mmdet.CocoDataset'):
            continue
        classes = list(DATASETS.build({**source, 'lazy_init': True}).metainfo['classes'])
        with as_input_error(
            MALFORMED_CONTENT_ERRORS,
            f'{path} is not COCO JSON',
            'Export it again, as UTF-8 without a BOM.',
        ):
            names = [
                category['name'] for category in json.loads(path.read_text('utf-8'))['categories']
            ]
        if [name for name in names if name in classes] != classes:
            lacking = [name for name in classes if name not in names]
            problem = f'lacks {abbreviate(lacking)}' if lacking else 'orders them differently'
            raise InputError(
                f"{path} does not match the config's classes: it {problem}. Set each dataset's "
                f"metainfo=dict(classes=...) to the file's ({abbreviate(names, 10)}), and the "
                f"head's num_classes to {len(names)}."
            )


def guard_images(dataset: Any, training: bool) -> None:
    """Check that every image exists, and wrap each image loader in a :class:`CheckedLoader`.

    Args:
        dataset: A built dataset, which may wrap others. Its pipelines are changed in place.
        training: Whether the loaders may skip a few unreadable images.
    """
    for source in leaf_datasets(dataset):
        if not isinstance(source, BaseDataset):
            continue
        steps = source.pipeline.transforms
        for index, step in enumerate(steps):
            if type(step) in (LoadImageFromFile, ImageLoader):
                if not step.backend_args and not getattr(source, 'lists_its_files', False):
                    _check_images_exist(source)
                steps[index] = CheckedLoader(step, len(source), training)


def check_channels(dataset: Any, channels: int) -> None:
    """Raise an ``InputError`` if a pipeline loads colour images and ``channels`` is not 3."""
    for source in leaf_datasets(dataset):
        for step in getattr(getattr(source, 'pipeline', None), 'transforms', ()):
            color_type = step.step.color_type if isinstance(step, CheckedLoader) else ''
            if color_type.startswith('color') and channels != 3:
                remedy = 'grayscale' if channels == 1 else 'unchanged'
                raise InputError(
                    f'The backbone has in_channels={channels}, and images are loaded with 3. Give '
                    f"the pipelines' LoadImageFromFile color_type={remedy!r}."
                )


def _check_images_exist(dataset: BaseDataset) -> None:
    """Raise an error that names the dataset's local image files that are missing."""
    paths = (dataset.get_data_info(i)['img_path'] for i in range(len(dataset)))
    if missing := [path for path in paths if '://' not in path and not Path(path).is_file()]:
        raise InputError(
            f'{len(missing)} of {len(dataset)} images are missing: {abbreviate(missing)}. '
            'Restore them, or take them out of the annotations.'
        )
