"""COCO as a segmentation set with VOC's classes, painted from its JSON as it loads.

The rules are those of torchvision's segmentation reference, which the paper cites.
"""

import json
from array import array
from collections import defaultdict
from pathlib import Path

import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import DATASETS, TRANSFORMS

from ..common.errors import MALFORMED, InputError, abbreviate, as_input_error
from .formats.shapes import to_mask
from .voc import CLASSES, IGNORE, VOCClassesDataset

#: Where COCO's name for a class is not VOC's.
COCO_NAMES = {
    'aeroplane': 'airplane',
    'diningtable': 'dining table',
    'motorbike': 'motorcycle',
    'pottedplant': 'potted plant',
    'sofa': 'couch',
    'tvmonitor': 'tv',
}


@DATASETS.register_module()
class LcTCocoSegDataset(VOCClassesDataset):
    """Matches categories to classes by name. Class 0, the background, takes all the others.

    It has ``BaseDataset``'s arguments. ``filter_cfg=dict(min_area=1000)`` keeps the images whose
    kept annotations cover more than that many pixels.
    """

    def load_data_list(self) -> list[dict]:
        with as_input_error(
            MALFORMED,
            f'{self.ann_file} is not COCO JSON',
            'Export it again, as UTF-8 without a BOM.',
        ):
            content = json.loads(Path(self.ann_file).read_text('utf-8'), object_hook=_compact)
            names = {category['id']: category['name'] for category in content['categories']}
        labels = self._labels(names)
        kept = defaultdict(list)
        for annotation in content['annotations']:
            if annotation['category_id'] in labels:
                kept[annotation['image_id']].append(annotation)
        if kept and not any(each.get('segmentation') for each in content['annotations']):
            raise InputError(f'{self.ann_file} has boxes but no masks. Export the segmentations.')
        return [
            dict(
                img_path=str(Path(self.data_prefix['img_path'], image['file_name'])),
                height=int(image['height']),  # some tools write 480.0
                width=int(image['width']),
                area=sum(each['area'] for each in kept[image['id']]),
                regions=[(labels[e['category_id']], e['segmentation']) for e in kept[image['id']]],
            )
            for image in content['images']
        ]

    def filter_data(self) -> list[dict]:
        min_area = (self.filter_cfg or {}).get('min_area', -1)
        return [image for image in self.data_list if image['area'] > min_area]

    def _labels(self, names: dict[int, str]) -> dict[int, int]:
        """The label of each category id that has one."""
        classes, labels, lacking = self._metainfo['classes'], {}, []
        for label, name in enumerate(classes[1:], start=1):
            spellings = {name.casefold(), COCO_NAMES.get(name)}
            ids = [id_ for id_, category in names.items() if category.casefold() in spellings]
            labels.update(dict.fromkeys(ids, label))
            lacking += [] if ids else [name]
        # A part of COCO may lack some of VOC's classes. Classes that a user names must be there.
        if lacking and (not labels or tuple(classes) != CLASSES):
            raise InputError(
                f'{self.ann_file} has no category {abbreviate(lacking)}. It has '
                f"{abbreviate(list(names.values()), 10)}: name those in metainfo's classes, after "
                "'background'."
            )
        return labels


@TRANSFORMS.register_module()
class LcTLoadCocoMask(BaseTransform):
    """Paints ``gt_seg_map``. A pixel in two instances, even of one class, is ignored."""

    def transform(self, results: dict) -> dict:
        if 'regions' not in results:  # an unlabelled image, as mmseg's inference APIs give
            return results
        size = results['height'], results['width']
        # Column-major, like the masks that pycocotools decodes.
        mask, covered = np.zeros(size, np.uint8, order='F'), np.zeros(size, bool, order='F')
        for label, segmentation in results.pop('regions'):
            with as_input_error(
                MALFORMED, f'A mask of {results["img_path"]} cannot be painted', 'Correct its JSON.'
            ):
                inside = to_mask(segmentation, *size)
                mask[inside] = label
                mask[inside & covered] = IGNORE
                covered |= inside
        results['gt_seg_map'] = np.ascontiguousarray(mask)
        results['seg_fields'].append('gt_seg_map')
        return results


def _compact(entry: dict) -> dict:
    """Pack each polygon as it is parsed: as Python floats, COCO's take four times the memory."""
    if isinstance(entry.get('segmentation'), list):
        entry['segmentation'] = [array('d', polygon) for polygon in entry['segmentation']]
        entry.pop('bbox', None)
    return entry
