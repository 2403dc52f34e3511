"""The dataset that `lct-mm new` puts into a config."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
from mmcv.transforms import BaseTransform
from mmengine.dataset import BaseDataset
from mmengine.dist import is_main_process
from mmengine.logging import MMLogger
from mmengine.registry import DATASETS, TRANSFORMS

from ...errors import InputError, abbreviate
from ...tasks import SEGMENTATION
from ..formats import FORMATS
from ..formats.annotations import LEAKED, SKIPPED, UNREADABLE, UNSETTLED, VOID, Sample
from ..formats.file_tree import FileTree
from ..formats.mask_values import check_values, in_colour, label_table, read_mask
from ..formats.split_names import split_name
from ..images import skip_limit
from ..voc import palette
from . import format_1, painting
from .faults import check
from .reading import Contents, list_dataset, open_dataset
from .split_file import SplitFile

SPLITS = ('train', 'val', 'test', 'all', 'auto')


@DATASETS.register_module()
class LcTDataset(BaseDataset):
    """One split of a user's dataset. It reads the user's own labels anew for each run.

    Args:
        data_root: The dataset's folder.
        format: One of those that ``lct-mm new --format`` takes.
        split: ``'train'``, ``'val'``, ``'test'`` or ``'all'``. ``'auto'`` is all of a folder that
            holds no training image, and otherwise ``'val'``.
        metainfo: ``dict(classes=...)``. A label's number is its name's place there.
        labels: Patterns, from ``data_root``, that label files must match.
        mask_values: Each class's number or (red, green, blue) in the masks. By default 0, 1, 2...
        ignore_label: A number in the masks that is neither learned nor scored. So is 255.
        as_masks: Paint the polygons of a detector's format, for a segmenter.
        splits: The folders and files of ``'train'``, ``'val'``, ``'test'`` and ``'skip'``, where
            the dataset does not tell.
        split_file: The record of each image's split. Training adds new images to it.
        skip_faulty: Leave out every image that is missing or cannot be used, also from a score.
        mask_threshold: For masks of black and white, the least brightness that is read as 255.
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
        **options: Any,
    ) -> None:
        if format not in FORMATS or split not in SPLITS:
            raise InputError(f'Give a format of {list(FORMATS)}, and a split of {list(SPLITS)}.')
        self.format, self.split, self.labels = format, split, labels
        self.mask_values, self.ignore_label = mask_values, ignore_label
        self.mask_threshold = mask_threshold
        self.splits, self.split_file, self.skip_faulty = splits, split_file, skip_faulty
        self.has_masks = as_masks or FORMATS[format].task is SEGMENTATION
        count = len(metainfo['classes'])
        colours = palette(count + 1)[not self.has_masks :][:count]  # a black box would not show
        metainfo = {'palette': list(map(tuple, colours)), **metainfo}
        super().__init__(data_root=data_root, metainfo=metainfo, **options)

    def load_data_list(self) -> list[dict]:
        contents, split = self._open()
        annotations, classes = contents.annotations, self._metainfo['classes']
        items = annotations.of(split)
        self._report(contents, len(items))
        check(annotations, testing=split == 'test')
        if not items or (split == 'test' and not any(i.mask or i.instances for i in items)):
            raise InputError(
                f'{self.data_root} has no test split with labels. Leave out --split, or give '
                '--data-root a labelled folder.'
                if split == 'test'
                else 'There are too few distinct images to train and to validate. Add more.'
            )
        usual = [each for each in range(len(classes) + 1) if each != self.ignore_label]
        values = self.mask_values or usual[: len(classes)]
        table = label_table(values, self.ignore_label, annotations.void_values)
        self.mask_code = table, in_colour(self.mask_values), self.mask_threshold
        for mask in (item.mask for item in items if item.mask):
            check_values(mask, contents.masks[mask].pixels, table)
        numbers = {name: label for label, name in enumerate(annotations.classes or ())}
        return [
            dict(img_id=index, digest=contents.images[item.image].digest)
            | _record(item, numbers, contents.listing.paints)
            for index, item in enumerate(items)
        ]

    def get_data_info(self, idx: int) -> dict:
        info = super().get_data_info(idx)
        return dict(info, mask_code=self.mask_code, seg_fields=[]) if self.has_masks else info

    def _open(self) -> tuple[Contents, str]:
        """The dataset, and which split of it is meant."""
        root = Path(self.data_root)
        tree = FileTree(root, self.labels, self.splits)

        def opened(record: SplitFile | None) -> Contents:
            listing = list_dataset(tree, [self.format], self.has_masks)
            listing.annotations.threshold = self.mask_threshold
            settings = self._metainfo['classes'], self.mask_values
            return open_dataset(
                listing,
                record,
                *settings,
                from_format_1=not self.split_file,
                skip_faulty=self.skip_faulty,
            )

        named = split_name(root.resolve().name)
        held_out = named is not None and not named.rest and named.split != 'train'
        if self.split == 'all' or (self.split == 'auto' and held_out):
            return opened(None), 'test'
        path = Path(self.split_file or format_1.record_path(root, self.format, self.labels))
        record = SplitFile.read(path)
        trained = {digest for digest, (side, _) in record.entries.items() if side == 'train'}
        contents = opened(record)
        is_ours = contents.split_is_ours
        unseen = trained and trained.isdisjoint(each.digest for each in contents.images.values())
        if self.split == 'auto' and is_ours and unseen:
            return opened(None), 'test'
        is_training = self.split == 'train' and not self.test_mode
        if is_training and self.split_file and is_ours and not trained:
            raise InputError(
                f'{path}, which says what is held out, is missing. Put it back, correct split_file '
                'in the config, or run `lct-mm new` again.'
            )
        if is_training and (trained or is_ours) and is_main_process():
            record.save()
        return contents, 'val' if self.split == 'auto' else self.split

    def _report(self, contents: Contents, count: int) -> None:
        """Training leaves out a few unreadable images, and names them. A score leaves out none."""
        logger, findings = MMLogger.get_current_instance(), contents.annotations.findings
        if self.split != 'train':
            origin = abbreviate(contents.origins.get(self.split.replace('auto', 'val'), []))
            logger.info(f'Scoring {count:,} images, from {origin or f"all of {self.data_root}"}.')
        sides = contents.annotations.faulty
        own = [e for e in findings[UNREADABLE] if sides[e] == self.split.replace('auto', 'val')]
        if self.split == 'train' and 0 < len(own) <= skip_limit(count):
            logger.warning(f'Skipping {len(own)} images. {abbreviate(own)}.')
            own = []
        findings[UNREADABLE] = own if contents.origins else findings[UNREADABLE]
        for kind in (SKIPPED, LEAKED, UNSETTLED) if self.split == 'train' else (SKIPPED,):
            if names := findings[kind]:
                logger.warning(f'{len(names):,} {kind}: {abbreviate(names)}.')


@TRANSFORMS.register_module()
class LcTLoadMask(BaseTransform):
    """Loads an ``LcTDataset``'s mask as class numbers, with 255 for all that is ignored."""

    def transform(self, results: dict) -> dict:
        if 'mask_code' not in results:  # an unlabelled image, as mmseg's inference APIs give
            return results
        size = results['height'], results['width']
        if 'regions' in results:
            results['gt_seg_map'] = painting.paint(
                results.pop('regions'), size, results['img_path']
            )
        else:
            mask = read_mask(results['seg_map_path'], *results['mask_code'])
            results['gt_seg_map'] = cv2.resize(
                mask, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT
            )
        results['seg_fields'].append('gt_seg_map')
        return results


def _record(item: Sample, numbers: dict[str, int], paints: bool) -> dict[str, Any]:
    record: dict[str, Any] = dict(img_path=str(item.image))
    if not item.size:
        return record | dict(gt_label=numbers[item.instances[0].name])
    record.update(height=item.size[0], width=item.size[1])
    if item.mask:
        return record | dict(seg_map_path=str(item.mask))
    if paints:
        return record | dict(regions=painting.regions(item, numbers))
    instances = [
        dict(bbox=each.box, bbox_label=numbers[each.name], ignore_flag=int(each.ignored))
        | (dict(mask=each.outline) if each.outline else {})
        for each in item.instances
        if each.name != VOID
    ]
    return record | dict(instances=instances)
