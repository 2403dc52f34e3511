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
from ...tasks import CLASSIFICATION, SEGMENTATION
from ..formats import FORMATS
from ..formats.findings import Kind, describe
from ..formats.options import ReadOptions
from ..formats.records import VOID, Sample
from ..voc import palette
from . import format_1, painting
from .manifest import Manifest, Request, load_manifest
from .split_record import SplitRecord
from .splits import OURS

SPLITS = ('train', 'val', 'test', 'all')

#: Besides its own split's faults, a training run is told of these findings.
TRAINING_FINDINGS = (Kind.LEAKED, Kind.NO_SPLIT, Kind.UNLABELLED)


@DATASETS.register_module()
class LcTDataset(BaseDataset):
    """One split of a user's dataset, loaded from its manifest.

    If files have changed, the manifest is made again, from the sources that ``new`` recorded.

    Args:
        data_root: The dataset's folder.
        format: One of those that ``lct-mm new --format`` takes.
        split: ``'train'``, ``'val'``, ``'test'`` or ``'all'``.
        metainfo: ``dict(classes=...)``. A label's number is its name's place there.
        labels: Patterns, from ``data_root``, that label files must match.
        mask_values: Each class's number or (red, green, blue) in the masks. By default 0, 1, 2...
        ignore_label: A number in the masks that is neither learned nor scored. So is 255.
        as_masks: Paint the polygons of a detector's format, for a segmenter.
        splits: The folders and files of ``'train'``, ``'val'``, ``'test'`` and ``'skip'``, where
            the dataset does not tell.
        split_file: The record of the sources and of each image's split. Training adds new images.
        skip_faulty: Leave out every image that is missing or cannot be used, also from a score.
        mask_threshold: For masks of black and white, the least brightness that is read as 255.
        columns: The titles of a table's column of images and its column of classes.
        manifest: A manifest that has been read already, in place of all the above.
        **options: ``pipeline``, ``test_mode`` and the rest of ``BaseDataset``'s arguments.
    """

    #: Every path comes from a listing, so none can be missing.
    lists_its_files = True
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
        self.split, self.manifest = 'test' if split == 'all' else split, manifest
        count, has_masks = len(metainfo['classes']), self.request.task is SEGMENTATION
        colours = palette(count) if has_masks else palette(count + 1)[1:]  # no box is black
        metainfo = {'palette': list(map(tuple, colours)), **metainfo}
        super().__init__(data_root=data_root, metainfo=metainfo, **options)

    def load_data_list(self) -> list[dict]:
        record = SplitRecord.read(self.record_path)
        manifest, self.manifest = self.manifest or load_manifest(self.request, record), None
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
        self._report(manifest)
        self.mask_code = manifest.code
        numbers = {name: label for label, name in enumerate(manifest.classes)}
        return [
            dict(img_id=index, digest=sample.digest) | self._info(sample, numbers, manifest.paints)
            for index, sample in enumerate(samples)
        ]

    def get_data_info(self, idx: int) -> dict:
        info = super().get_data_info(idx)
        if self.request.task is SEGMENTATION:
            info.update(mask_code=self.mask_code, seg_fields=[])
        return info

    def _update_record(self, record: SplitRecord, manifest: Manifest) -> None:
        is_ours = OURS in manifest.origins['val']
        if is_ours and not record.entries and self.request.purpose != 'format 1':
            raise InputError(
                f'{self.record_path}, which says what is held out, is missing. Put it back, '
                'correct split_file in the config, or run `lct-mm new` again.'
            )
        if (is_ours or record.entries) and manifest.record != record and is_main_process():
            manifest.record.save(self.record_path)

    def _report(self, manifest: Manifest) -> None:
        logger, is_training = MMLogger.get_current_instance(), self.split == 'train'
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

    def _info(self, sample: Sample, numbers: dict[str, int], paints: bool) -> dict[str, Any]:
        info: dict[str, Any] = dict(img_path=str(sample.image))
        if self.request.task is CLASSIFICATION:
            return info | dict(gt_label=numbers[sample.instances[0].name])
        info['height'], info['width'] = sample.size or (0, 0)
        if sample.mask:
            return info | dict(seg_map_path=str(sample.mask))
        if paints:
            return info | dict(regions=painting.regions(sample, numbers))
        instances = [
            dict(bbox=found.box, bbox_label=numbers[found.name], ignore_flag=int(found.ignored))
            | (dict(mask=found.outline) if found.outline else {})
            for found in sample.instances
            if found.name != VOID
        ]
        return info | dict(instances=instances)


def to_request(arguments: Mapping[str, Any]) -> tuple[Request, Path]:
    """Return what the arguments of an ``LcTDataset`` ask for, and the path of its split record."""
    format, split, root = arguments['format'], arguments['split'], Path(arguments['data_root'])
    if format not in FORMATS or split not in SPLITS:
        raise InputError(f'Give a format of {list(FORMATS)}, and a split of {list(SPLITS)}.')
    given = {f.name: arguments[f.name] for f in fields(ReadOptions) if f.name in arguments}
    options = ReadOptions(**given, classes=tuple(arguments['metainfo']['classes']))
    task = SEGMENTATION if arguments.get('as_masks') else FORMATS[format].task
    if path := arguments.get('split_file'):
        return Request(root, task, options, 'config', split == 'all'), Path(path)
    request = Request(root, task, options, 'format 1', split == 'all')
    return request, format_1.record_path(root, format, options.labels)


@TRANSFORMS.register_module()
class LcTLoadMask(BaseTransform):
    """Loads an ``LcTDataset``'s mask as class numbers, with 255 for all that is ignored."""

    def transform(self, results: dict) -> dict:
        if 'mask_code' not in results:  # an unlabelled image, as mmseg's inference APIs give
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
