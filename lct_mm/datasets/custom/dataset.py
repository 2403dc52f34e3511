"""The dataset that `lct-mm new` puts into a config."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmcv.transforms import BaseTransform
from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS, TRANSFORMS

from ...errors import InputError
from ..formats import FORMATS
from ..formats.annotations import Sample
from ..formats.mask_folders import in_colour, label_table, read_mask
from ..voc import palette
from .reading import check, read_dataset


@DATASETS.register_module()
class LcTDataset(BaseDataset):
    """One split of a user's dataset. It reads the user's own files anew for each run.

    Args:
        data_root: The dataset's folder.
        format: ``'coco'``, ``'voc'``, ``'masks'`` or ``'folders'``.
        split: ``'train'`` or ``'val'``.
        metainfo: ``dict(classes=...)``. A label's number is its name's place there.
        labels: Patterns, from ``data_root``, that label files must match.
        mask_values: Each class's number or (red, green, blue) in the masks. By default 0, 1, 2...
        ignore_label: A number in the masks that is neither learned nor scored. So is 255.
        **options: ``pipeline``, ``test_mode`` and the rest of ``BaseDataset``'s arguments.
    """

    #: Every path comes from a listing, so none can be missing.
    lists_its_files = True

    def __init__(
        self,
        data_root: str,
        format: str,
        split: str,
        metainfo: dict,
        labels: Sequence[str] | None = None,
        mask_values: Sequence | None = None,
        ignore_label: int | None = None,
        **options: Any,
    ) -> None:
        if format not in FORMATS or split not in ('train', 'val'):
            raise InputError(f"Give a format of {list(FORMATS)}, and the split 'train' or 'val'.")
        self.format, self.split, self.labels = format, split, labels
        count = len(metainfo['classes'])
        numbers = [each for each in range(count + 1) if each != ignore_label][:count]
        self.mask_code = label_table(mask_values or numbers, ignore_label), in_colour(mask_values)
        colours = palette(count + 1)[format != 'masks' :][:count]  # a black box would not show
        metainfo = {'palette': list(map(tuple, colours)), **metainfo}
        super().__init__(data_root=data_root, metainfo=metainfo, **options)

    def load_data_list(self) -> list[dict]:
        classes = self._metainfo['classes']
        _, annotations = read_dataset(Path(self.data_root), [self.format], self.labels, classes)
        check(annotations)
        numbers = {name: label for label, name in enumerate(annotations.classes or ())}
        items = enumerate(annotations.of(self.split))
        return [dict(img_id=index, **_record(item, numbers)) for index, item in items]

    def get_data_info(self, idx: int) -> dict:
        info = super().get_data_info(idx)
        return (
            dict(info, mask_code=self.mask_code, seg_fields=[]) if self.format == 'masks' else info
        )


@TRANSFORMS.register_module()
class LcTLoadMask(BaseTransform):
    """Loads an ``LcTDataset``'s mask as class numbers, with 255 for all that is ignored."""

    def transform(self, results: dict) -> dict:
        if 'mask_code' in results:  # or it is an unlabelled image, as mmseg's inference APIs give
            results['gt_seg_map'] = read_mask(results['seg_map_path'], *results['mask_code'])
            results['seg_fields'].append('gt_seg_map')
        return results


def _record(item: Sample, numbers: dict[str, int]) -> dict[str, Any]:
    record: dict[str, Any] = dict(img_path=str(item.image))
    if item.mask:
        return record | dict(seg_map_path=str(item.mask))
    if not item.size:
        return record | dict(gt_label=numbers[item.instances[0].name])
    instances = [
        dict(bbox=each.box, bbox_label=numbers[each.name], ignore_flag=int(each.ignored))
        | (dict(mask=each.outline) if each.outline else {})
        for each in item.instances
    ]
    return record | dict(height=item.size[0], width=item.size[1], instances=instances)
