"""Finds what is wrong with a dataset before the first step, not in the middle of an epoch."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmcv.transforms import LoadImageFromFile
from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS

from ..common.config_tree import sources
from ..common.errors import MALFORMED, InputError, abbreviate, as_input_error
from .images import DATA_ROOT_REMEDY
from .loaders import CheckedLoader, ImageLoader

#: Datasets that make their own folder.
DOWNLOADED = ('CIFAR10', 'CIFAR100', 'MNIST')


def annotation_file(dataset_cfg: Mapping) -> Path | None:
    """The local file that a dataset's config takes its labels from, if there is one."""
    root, name = dataset_cfg.get('data_root') or '', dataset_cfg.get('ann_file')
    if not isinstance(name, str) or not name or dataset_cfg.get('backend_args'):
        return None
    return None if '://' in root + name else Path(root, name)


def check_paths(dataset_cfg: Mapping) -> None:
    """Check that a dataset is where its config says."""
    for source in sources(dataset_cfg):
        path, root = annotation_file(source), str(source.get('data_root') or '')
        local = root and '://' not in root and not source.get('backend_args')
        needs_preparing = source.get('type') == 'LcTVOCAugDataset'  # and says how
        downloads = str(source.get('type')).endswith(DOWNLOADED)
        if (
            local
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

    mmdet numbers the labels in the file's order and names them in the config's.
    """
    for source in sources(dataset_cfg):
        path = annotation_file(source)
        if path is None or source.get('type') not in ('CocoDataset', 'mmdet.CocoDataset'):
            continue
        classes = list(DATASETS.build({**source, 'lazy_init': True}).metainfo['classes'])
        with as_input_error(
            MALFORMED, f'{path} is not COCO JSON', 'Export it again, as UTF-8 without a BOM.'
        ):
            names = [each['name'] for each in json.loads(path.read_text('utf-8'))['categories']]
        if [name for name in names if name in classes] != classes:
            lacking = [name for name in classes if name not in names]
            problem = f'lacks {abbreviate(lacking)}' if lacking else 'orders them differently'
            raise InputError(
                f"{path} does not match the config's classes: it {problem}. Set each dataset's "
                f"metainfo=dict(classes=...) to the file's ({abbreviate(names, 10)}), and the "
                f"head's num_classes to {len(names)}."
            )


def guard_images(dataset: Any, training: bool) -> None:
    """Check that every image exists, and give the pipelines a :class:`CheckedLoader`."""
    for source in sources(dataset):
        if not isinstance(source, BaseDataset):
            continue
        steps = source.pipeline.transforms
        for index, step in enumerate(steps):
            if type(step) in (LoadImageFromFile, ImageLoader):
                if not step.backend_args and not getattr(source, 'lists_its_files', False):
                    _check_images_exist(source)
                steps[index] = CheckedLoader(step, len(source), training)


def check_channels(dataset: Any, channels: int) -> None:
    """Check that the pipelines load as many bands as the model takes."""
    for source in sources(dataset):
        for step in getattr(getattr(source, 'pipeline', None), 'transforms', ()):
            kind = step.step.color_type if isinstance(step, CheckedLoader) else ''
            if kind.startswith('color') and channels != 3:
                remedy = 'grayscale' if channels == 1 else 'unchanged'
                raise InputError(
                    f'The backbone has in_channels={channels}, and images are loaded with 3. Give '
                    f"the pipelines' LoadImageFromFile color_type={remedy!r}."
                )


def _check_images_exist(dataset: BaseDataset) -> None:
    paths = (dataset.get_data_info(i)['img_path'] for i in range(len(dataset)))
    if missing := [path for path in paths if '://' not in path and not Path(path).is_file()]:
        raise InputError(
            f'{len(missing)} of {len(dataset)} images are missing: {abbreviate(missing)}. '
            'Restore them, or take them out of the annotations.'
        )
