"""Fits each task's pipelines and evaluator to a user's dataset."""

import re
from collections.abc import Callable, Collection

from ...common.errors import InputError
from ...datasets.custom.manifest import Manifest
from ...tasks import CLASSIFICATION, DETECTION, SEGMENTATION, Task
from .augmentation import is_wanted
from .caps import coco_metric

#: Random crops keep at least this fraction of a classifier's image, since the run is short.
MIN_CROP = 0.3

Pipeline = list[dict]


def _fit_classification(
    train: Pipeline, test: Pipeline, data: Manifest, side: int, augment: Collection[str]
) -> dict:
    """Edit a classifier's pipelines in place, and return the config of its accuracy metric.

    Random crops become milder. Unless ``augment`` allows crops, both pipelines instead resize the
    whole image to a square, and training shrinks it at random within that frame.
    """
    if any(pipeline[0]['type'] != 'LoadImageFromFile' for pipeline in (train, test)):
        raise InputError('This config reads no image files. Start from an ImageNet config.')
    for step in train:
        if step['type'] == 'RandomResizedCrop':
            step['crop_ratio_range'] = (MIN_CROP, 1.0)
    if not is_wanted('crop', augment):
        for pipeline in (train, test):
            resize = dict(type='Resize', scale=(side, side), interpolation='area')
            kept = [step for step in pipeline[1:] if not re.search('Crop|Resize', step['type'])]
            pipeline[1:] = [resize, *kept]
        train.insert(2, dict(type='LcTRandomShrink'))
    return dict(type='Accuracy', topk=(1, 5) if len(data.classes) > 5 else (1,))


def _fit_detection(
    train: Pipeline, test: Pipeline, data: Manifest, side: int, augment: Collection[str]
) -> dict:
    """Make a detector's test pipeline pass on the ground truth, and return its metric's config.

    Raises an error if the model needs masks that the dataset does not have.
    """
    learns_masks = any(step.get('with_mask') for step in train)
    if any(step.get('with_seg') or 'Panoptic' in step['type'] for step in train):
        raise InputError('This model also needs semantic masks. Start from one such as Mask R-CNN.')
    if learns_masks:
        for sample in data.samples:
            if not all(instance.outline for instance in sample.instances):
                raise InputError(
                    f'This model learns instance masks, and objects in {sample.image.name} have '
                    'only a box. Export polygons as COCO JSON, or start from a model for boxes.'
                )
    # The metric has no annotation file, so it takes the ground truth from each sample's instances.
    default_keys = ('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor')
    pack = test[-1]
    pack['meta_keys'] = tuple(dict.fromkeys([*pack.get('meta_keys', default_keys), 'instances']))
    return dict(coco_metric(data), metric=['bbox', 'segm'] if learns_masks else 'bbox')


def _fit_segmentation(
    train: Pipeline, test: Pipeline, data: Manifest, side: int, augment: Collection[str]
) -> dict:
    """Replace a segmenter's pipelines in place, and return the config of its mIoU metric.

    Images are resized to a short side of 4/3 of ``side``. Training varies that size at random,
    and then takes square crops of ``side`` pixels.
    """
    short_side = round(side * 4 / 3)
    load_image = test[0]
    load_mask = dict(type='LcTLoadMask')
    resize = dict(scale=(4 * short_side, short_side), keep_ratio=True)
    train[:] = [
        load_image,
        load_mask,
        dict(type='RandomResize', ratio_range=(0.75, 1.5), **resize),
        dict(type='RandomCrop', crop_size=(side, side), cat_max_ratio=0.75),
        dict(type='RandomFlip', prob=0.5),
        dict(type='PhotoMetricDistortion'),
        dict(type='PackSegInputs'),
    ]
    test[:] = [load_image, dict(type='Resize', **resize), load_mask, dict(type='PackSegInputs')]
    return dict(type='IoUMetric', iou_metrics=['mIoU'])


#: For each task, the function that edits the training and test pipelines in place, and returns
#: the config of the evaluator.
FIT_PIPELINES: dict[Task, Callable[[Pipeline, Pipeline, Manifest, int, Collection[str]], dict]] = {
    CLASSIFICATION: _fit_classification,
    DETECTION: _fit_detection,
    SEGMENTATION: _fit_segmentation,
}
