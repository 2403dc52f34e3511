"""Each task's pipelines and evaluator for a user's dataset."""

import re
from collections.abc import Callable, Collection

from ...common.errors import InputError
from ...datasets.custom.manifest import Manifest
from ...tasks import CLASSIFICATION, DETECTION, SEGMENTATION, Task
from .augmentation import is_wanted
from .caps import coco_metric

#: Random crops keep at least this fraction of a classifier's image, since the run is short.
MIN_CROP = 0.3

Pipelines = tuple[list[dict], list[dict]]


def _classification(
    pipelines: Pipelines, data: Manifest, side: int, augment: Collection[str]
) -> dict:
    if any(pipeline[0]['type'] != 'LoadImageFromFile' for pipeline in pipelines):
        raise InputError('This config reads no image files. Start from an ImageNet config.')
    for step in pipelines[0]:
        if step['type'] == 'RandomResizedCrop':
            step['crop_ratio_range'] = (MIN_CROP, 1.0)
    if not is_wanted('crop', augment):
        whole = dict(type='Resize', scale=(side, side), interpolation='area')
        for pipeline in pipelines:
            others = [s for s in pipeline[1:] if not re.search('Crop|Resize', s['type'])]
            pipeline[1:] = [dict(whole), *others]
        pipelines[0].insert(2, dict(type='LcTRandomShrink'))
    return dict(type='Accuracy', topk=(1, 5) if len(data.classes) > 5 else (1,))


def _detection(pipelines: Pipelines, data: Manifest, *_: object) -> dict:
    masks = any(step.get('with_mask') for step in pipelines[0])
    if any(step.get('with_seg') or 'Panoptic' in step['type'] for step in pipelines[0]):
        raise InputError('This model also needs semantic masks. Start from one such as Mask R-CNN.')
    bare = [s for s in data.samples if not all(instance.outline for instance in s.instances)]
    if masks and bare:
        raise InputError(
            f'This model learns instance masks, and objects in {bare[0].image.name} have only a '
            'box. Export polygons as COCO JSON, or start from a model for boxes.'
        )
    # With no JSON of its own, the metric takes the truth from each sample.
    keys = ('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor')
    pack = pipelines[1][-1]
    pack['meta_keys'] = tuple(dict.fromkeys([*pack.get('meta_keys', keys), 'instances']))
    return dict(coco_metric(data), metric=['bbox', 'segm'] if masks else 'bbox')


def _segmentation(pipelines: Pipelines, data: Manifest, crop: int, *_: object) -> dict:
    side, image, mask = round(crop * 4 / 3), pipelines[1][0], dict(type='LcTLoadMask')
    resize = dict(scale=(4 * side, side), keep_ratio=True)
    pipelines[0][:] = [
        *(image, mask),
        dict(type='RandomResize', ratio_range=(0.75, 1.5), **resize),
        dict(type='RandomCrop', crop_size=(crop, crop), cat_max_ratio=0.75),
        dict(type='RandomFlip', prob=0.5),
        *(dict(type='PhotoMetricDistortion'), dict(type='PackSegInputs')),
    ]
    pipelines[1][:] = [image, dict(type='Resize', **resize), mask, dict(type='PackSegInputs')]
    return dict(type='IoUMetric', iou_metrics=['mIoU'])


#: Each edits the training and test pipelines for an input side, and returns the evaluator.
FIT_PIPELINES: dict[Task, Callable[..., dict]] = {
    CLASSIFICATION: _classification,
    DETECTION: _detection,
    SEGMENTATION: _segmentation,
}
