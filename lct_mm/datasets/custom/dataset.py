"""The dataset that `lct-mm new` puts into a config."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import cv2
from mmcv.transforms import BaseTransform
from mmengine.dataset import BaseDataset
from mmengine.dist import is_main_process
from mmengine.logging import MMLogger
from mmengine.registry import DATASETS, TRANSFORMS

from ...common.errors import InputError, abbreviate
from ...tasks import SEGMENTATION
from ..formats import FORMATS
from ..formats.findings import FindingKind, describe
from ..formats.options import ReadOptions
from . import format_1, painting
from .manifest import Manifest, load_manifest
from .request import Request
from .split_record import SplitRecord
from .splits import GENERATED_ORIGIN
from .task_rules import TASK_RULES

SPLITS = ('train', 'val', 'test', 'all')

#: The kinds of finding that a training run logs, besides the faults of the training split.
TRAINING_FINDINGS = (FindingKind.LEAKED, FindingKind.NO_SPLIT, FindingKind.UNLABELLED)


@DATASETS.register_module()
class LcTDataset(BaseDataset):
    """One split of a user's own dataset, in any supported label format.

    ``lct-mm new`` writes these arguments into a config. The samples come from a cached manifest. If
    files have changed, the manifest is read again from the sources that ``new`` recorded.

    Args:
        data_root: The dataset's folder.
        format: The label format, as ``lct-mm new --format`` takes it.
        split: ``'train'``, ``'val'``, ``'test'`` or ``'all'``.
        metainfo: ``dict(classes=...)``. A class's number is its position in that list.
        labels: Glob patterns, relative to ``data_root``. A label file must match one of them.
        mask_values: Each class's number or (red, green, blue) in the masks. By default 0, 1, 2...
        ignore_label: A mask value that is neither learned nor scored. 255 is ignored as well.
        as_masks: Paint the polygons of a detection format as masks, for segmentation.
        splits: The folders and files of ``'train'``, ``'val'``, ``'test'`` and ``'skip'``, for a
            dataset that does not state its splits clearly.
        split_file: The split record, which lists the label sources and each image's split. Training
            adds new images to it.
        skip_faulty: Leave out every missing or unusable image, even when scoring.
        mask_threshold: For black and white masks, the lowest brightness that is read as 255.
        columns: The titles of a table's column of images and its column of classes.
        manifest: A manifest that was already read. The files are then not read again.
        **options: ``pipeline``, ``test_mode`` and the rest of ``BaseDataset``'s arguments.

    Attributes:
        request: Which dataset the arguments describe, and how it is read.
        record_path: The path of the split record.
    """

    #: Every path comes from a folder listing, so the check for missing images is skipped.
    lists_its_files = True
    #: Reading the manifest checks every mask, so `check_masks` need not.
    checks_its_masks = True

    def __init__(
        self,
        data_root: str,
        format: str,
        split: str,
        metainfo: dict,
        labels: Sequence[str] | None = None,
        mask_values: Sequence | None = None,
        ignore_label: int | None = None,
        as_masks: bool = False,
        splits: Mapping[str, Sequence[str]] | None = None,
        split_file: str | None = None,
        skip_faulty: bool = False,
        mask_threshold: int | None = None,
        columns: Sequence[str] | None = None,
        manifest: Manifest | None = None,
        **options: Any,
    ) -> None:
        self.request, self.record_path = to_request(locals())
        self.rules = TASK_RULES[self.request.task]
        self.split = 'test' if split == 'all' else split
        self.manifest = manifest
        colours = self.rules.palette(len(metainfo['classes']))
        metainfo = {'palette': list(map(tuple, colours)), **metainfo}
        super().__init__(data_root=data_root, metainfo=metainfo, **options)

    def load_data_list(self) -> list[dict]:
        """Return the split's samples. A training split also saves new images to the record."""
        record = SplitRecord.read(self.record_path)
        manifest = self.manifest or load_manifest(self.request, record)
        self.manifest = None  # The whole manifest need not be kept once the split is loaded.
        manifest.check_usable(self.split, self.request.options.skip_faulty)
        samples = manifest.of(self.split)
        if self.split == 'test' and not any(sample.mask or sample.instances for sample in samples):
            raise InputError(
                f'{self.data_root} has no test split with labels. Leave out --split, or give '
                '--data-root a labelled folder.'
            )
        if not samples:
            raise InputError(
                'There are too few distinct images to train and to validate. Add more.'
            )
        if self.split == 'train' and not self.test_mode:
            self._update_record(record, manifest)
        self._log_findings(manifest)
        self.mask_code = manifest.code
        class_ids = {name: label for label, name in enumerate(manifest.classes)}
        return [
            dict(img_id=index, digest=sample.digest, img_path=str(sample.image))
            | self.rules.label_fields(sample, class_ids)
            for index, sample in enumerate(samples)
        ]

    def get_data_info(self, idx: int) -> dict:
        """Return a sample's data, with the fields that the task's loading transform needs."""
        info = super().get_data_info(idx)
        info.update(self.rules.pipeline_fields(self.mask_code))
        return info

    def _update_record(self, record: SplitRecord, manifest: Manifest) -> None:
        """Save the split record if it has changed. Raise if a generated split lost its record."""
        is_generated = GENERATED_ORIGIN in manifest.origins['val']
        if is_generated and not record.entries and self.request.purpose != 'format 1':
            raise InputError(
                f'{self.record_path}, which lists the validation images, is missing. Put it back, '
                'correct split_file in the config, or run `lct-mm new` again.'
            )
        if (is_generated or record.entries) and manifest.record != record and is_main_process():
            manifest.record.save(self.record_path)

    def _log_findings(self, manifest: Manifest) -> None:
        """Log the findings that concern this split, and where a scored split comes from."""
        logger = MMLogger.get_current_instance()
        is_training = self.split == 'train'
        if not is_training:
            origins = [self.data_root] if self.request.is_whole else manifest.origins[self.split]
            logger.info(
                f'Scoring {len(manifest.of(self.split)):,} images, from {abbreviate(origins)}.'
            )
        for sentence in describe(
            finding
            for finding in manifest.findings
            if finding.split == self.split or (is_training and finding.kind in TRAINING_FINDINGS)
        ):
            logger.warning(sentence)


def to_request(arguments: Mapping[str, Any]) -> tuple[Request, Path]:
    """Convert the arguments of an ``LcTDataset`` to a request and the path of its split record."""
    format = arguments['format']
    split = arguments['split']
    root = Path(arguments['data_root'])
    if format not in FORMATS or split not in SPLITS:
        raise InputError(f'Give a format of {list(FORMATS)}, and a split of {list(SPLITS)}.')
    given = {
        field.name: arguments[field.name]
        for field in fields(ReadOptions)
        if field.name in arguments
    }
    options = ReadOptions(**given, classes=tuple(arguments['metainfo']['classes']))
    task = SEGMENTATION if arguments.get('as_masks') else FORMATS[format].task
    is_whole = split == 'all'
    if path := arguments.get('split_file'):
        return Request(root, task, options, 'config', is_whole), Path(path)
    request = Request(root, task, options, 'format 1', is_whole)
    return request, format_1.record_path(root, format, options.labels)


@TRANSFORMS.register_module()
class LcTLoadMask(BaseTransform):
    """Loads the mask of an ``LcTDataset`` sample as class numbers. It takes no arguments.

    The mask is read from its file and resized to the image, or painted from the sample's polygons.
    It is stored as ``gt_seg_map``, in which ignored pixels are 255.
    """

    def transform(self, results: dict) -> dict:
        """Add ``gt_seg_map`` to a sample, and register it in ``seg_fields``."""
        if 'mask_code' not in results:  # mmseg's inference APIs pass images without labels.
            return results
        size = results['height'], results['width']
        if 'regions' in results:
            mask = painting.paint(results.pop('regions'), size, results['img_path'])
        else:
            mask = results['mask_code'].read(results['seg_map_path'])
            mask = cv2.resize(mask, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        results['gt_seg_map'] = mask
        results['seg_fields'].append('gt_seg_map')
        return results
