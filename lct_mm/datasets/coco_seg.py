"""COCO as a segmentation dataset with VOC's classes. The masks are painted from its JSON.

The rules are those of torchvision's segmentation reference, which the paper cites.
"""

import json
from array import array
from collections import defaultdict
from pathlib import Path

import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import DATASETS, TRANSFORMS

from ..common.errors import MALFORMED_CONTENT_ERRORS, InputError, abbreviate, as_input_error
from .formats.shapes import to_mask
from .voc import CLASSES, IGNORE_INDEX, VOCClassesDataset

#: COCO's name for each VOC class that it calls differently.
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
    """A segmentation dataset that is read from COCO's instance annotations.

    COCO's categories are matched to the classes by name. Class 0 is the background, and takes all
    other categories. The pipeline needs ``LcTLoadCocoMask``.

    Args:
        ann_file: The JSON file of instances.
        data_prefix: ``dict(img_path=...)``, the folder of the images.
        metainfo: ``dict(classes=...)``, with the background first. The default is VOC's classes.
        filter_cfg: ``dict(min_area=1000)`` keeps only the images in which the objects of the
            classes cover more than that many pixels.
        **options: ``data_root``, ``pipeline`` and the rest of ``BaseDataset``'s arguments.
    """

    def load_data_list(self) -> list[dict]:
        """Return each image's path and size, with the area and outlines of its objects."""
        with as_input_error(
            MALFORMED_CONTENT_ERRORS,
            f'{self.ann_file} is not COCO JSON',
            'Export it again, as UTF-8 without a BOM.',
        ):
            content = json.loads(Path(self.ann_file).read_text('utf-8'), object_hook=_pack_polygons)
            names = {category['id']: category['name'] for category in content['categories']}
        labels = self._category_labels(names)
        kept = defaultdict(list)
        for annotation in content['annotations']:
            if annotation['category_id'] in labels:
                kept[annotation['image_id']].append(annotation)
        if kept and not any(
            annotation.get('segmentation') for annotation in content['annotations']
        ):
            raise InputError(f'{self.ann_file} has boxes but no masks. Export the segmentations.')
        return [
            dict(
                img_path=str(Path(self.data_prefix['img_path'], image['file_name'])),
                height=int(image['height']),  # Some tools write 480.0.
                width=int(image['width']),
                area=sum(annotation['area'] for annotation in kept[image['id']]),
                regions=[
                    (labels[annotation['category_id']], annotation['segmentation'])
                    for annotation in kept[image['id']]
                ],
            )
            for image in content['images']
        ]

    def filter_data(self) -> list[dict]:
        """Return the images whose objects cover more pixels than ``filter_cfg['min_area']``."""
        min_area = (self.filter_cfg or {}).get('min_area', -1)
        return [image for image in self.data_list if image['area'] > min_area]

    def _category_labels(self, names: dict[int, str]) -> dict[int, int]:
        """Return the class number of each category id that matches a class by name."""
        classes = self._metainfo['classes']
        labels = {}
        lacking = []
        for label, name in enumerate(classes[1:], start=1):
            spellings = {name.casefold(), COCO_NAMES.get(name)}
            ids = [id_ for id_, category in names.items() if category.casefold() in spellings]
            labels.update(dict.fromkeys(ids, label))
            if not ids:
                lacking.append(name)
        # A subset of COCO may lack some of VOC's classes, but a user's own classes must all exist.
        if lacking and (not labels or tuple(classes) != CLASSES):
            raise InputError(
                f'{self.ann_file} has no category {abbreviate(lacking)}. It has '
                f"{abbreviate(list(names.values()), 10)}: name those in metainfo's classes, after "
                "'background'."
            )
        return labels


@TRANSFORMS.register_module()
class LcTLoadCocoMask(BaseTransform):
    """Paints the mask of an ``LcTCocoSegDataset`` sample. It takes no arguments.

    A pixel that lies in two objects, even of the same class, is ignored and gets 255.
    """

    def transform(self, results: dict) -> dict:
        """Replace a sample's ``regions`` with ``gt_seg_map``, and add that to ``seg_fields``."""
        if 'regions' not in results:  # mmseg's inference APIs pass images without labels.
            return results
        size = results['height'], results['width']
        # These are column-major, like the masks that pycocotools decodes.
        mask = np.zeros(size, np.uint8, order='F')
        covered = np.zeros(size, bool, order='F')
        for label, segmentation in results.pop('regions'):
            with as_input_error(
                MALFORMED_CONTENT_ERRORS,
                f'A mask of {results["img_path"]} cannot be painted',
                'Correct its JSON.',
            ):
                inside = to_mask(segmentation, *size)
                mask[inside] = label
                mask[inside & covered] = IGNORE_INDEX
                covered |= inside
        results['gt_seg_map'] = np.ascontiguousarray(mask)
        results['seg_fields'].append('gt_seg_map')
        return results


def _pack_polygons(entry: dict) -> dict:
    """Store a parsed annotation's polygons as arrays, and drop its box, to save memory.

    This is a JSON ``object_hook``. As Python floats, COCO's polygons take four times the memory.
    """
    if isinstance(entry.get('segmentation'), list):
        entry['segmentation'] = [array('d', polygon) for polygon in entry['segmentation']]
        entry.pop('bbox', None)
    return entry
