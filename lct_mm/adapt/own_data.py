"""Writes a config that trains well, as it stands, on a user's own dataset."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..datasets.checks import sources
from ..datasets.own.survey import Survey
from ..engine import handover
from ..engine.config import is_ours, walk
from ..engine.fit import model_of
from ..engine.tasks import task_of
from ..errors import InputError, blame
from ..models.weights import read_checkpoint, transfer
from . import sizes, trial, tuning
from .draft import Draft
from .literals import Expression
from .start import from_anywhere
from .swap import import_us, quietly

MIN_EPOCHS, MAX_EPOCHS, VALIDATIONS = 20, 300, 5
#: AdamW's rate from scratch at the task's batch. Trained weights and heavier heads take less.
RATE, GENTLER = 2e-3, 0.25
#: Random crops keep at least this share of a classifier's image, since the run is short.
MIN_CROP = 0.3
WHY = 'for this dataset'

Pipelines = tuple[list[dict], list[dict]]


@dataclass(frozen=True)
class SmallRecipe:
    formats: tuple[str, ...]
    batch: int
    min_steps: int
    #: The training side that suits images of a median short and long side.
    side: Callable[[int, int], float]
    #: Edits the training and test pipelines, and returns the evaluator.
    fit: Callable[[Pipelines, Survey, int], dict]


def _classification(pipelines: Pipelines, survey: Survey, _: int) -> dict:
    for step in pipelines[0]:
        if step['type'] == 'RandomResizedCrop':
            step['crop_ratio_range'] = (MIN_CROP, 1.0)
    for pipeline in pipelines:
        if pipeline[0]['type'] != 'LoadImageFromFile':
            raise InputError('This config reads no image files. Start from an ImageNet config.')
    return dict(type='Accuracy', topk=(1, 5) if len(survey.classes) > 5 else (1,))


def _detection(pipelines: Pipelines, survey: Survey, _: int) -> dict:
    masks = any(step.get('with_mask') for step in pipelines[0])
    if any(step.get('with_seg') or 'Panoptic' in step['type'] for step in pipelines[0]):
        raise InputError('This model also needs semantic masks. Start from one such as Mask R-CNN.')
    if masks and (
        bare := [i for i in survey.listing.items if not all(e.outline for e in i.instances)]
    ):
        raise InputError(
            f'This model learns instance masks, and objects in {bare[0].image.name} have only a '
            'box. Export polygons as COCO JSON, or start from a model for boxes.'
        )
    # With no JSON of its own, the metric takes the truth from each sample.
    keys = ('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor')
    pack = pipelines[1][-1]
    pack['meta_keys'] = tuple(dict.fromkeys([*pack.get('meta_keys', keys), 'instances']))
    return dict(type='CocoMetric', metric=['bbox', 'segm'] if masks else 'bbox')


def _segmentation(pipelines: Pipelines, survey: Survey, crop: int) -> dict:
    side = round(crop * 4 / 3)
    image, mask = dict(type='LoadImageFromFile'), dict(type='LcTLoadMask')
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


RECIPES = {
    'mmpretrain': SmallRecipe(
        ('folders',), 32, 1400, lambda short, _: 0.75 * short, _classification
    ),
    'mmdet': SmallRecipe(
        ('coco', 'voc'), 8, 600, lambda *sides: math.prod(sides) ** 0.5, _detection
    ),
    'mmseg': SmallRecipe(('masks',), 8, 800, lambda short, _: short, _segmentation),
}


def fit_to_data(
    draft: Draft, survey: Survey, root: Path, dataset: Mapping[str, Any], pretrained: str | None
) -> str:
    """Change the draft for the surveyed data, and try its model. Returns the recipe in words.

    ``dataset`` holds the arguments of ``LcTDataset`` that say how to read the files.
    """
    recipe = RECIPES[draft.cfg.default_scope]
    if not draft.get(('train_dataloader',)) or not draft.get(('val_dataloader',)):
        raise InputError(f'{draft.base.filename} does not train and validate. Choose another.')
    with quietly():
        import_us(draft)
        _set_classes(draft, survey.classes)
        side = _set_data(draft, recipe, survey, root, dataset)
        summary = _set_schedule(draft, recipe, len(survey.listing.of('train')), pretrained)
        with blame('The model does not run with these classes', 'Start from another config.'):
            model = model_of(trial.lightened(draft.reread()))
            trial.predict(draft.cfg, model)
        if pretrained:
            transfer(model, read_checkpoint(pretrained), pretrained)
    return f'{summary}, on images of {side} pixels'


def _set_classes(draft: Draft, classes: Sequence[str]) -> None:
    draft.define('classes', tuple(classes))
    nodes = [*draft.nodes(('model',)), *draft.nodes(('data_preprocessor',))]
    counts = Counter(
        node['num_classes']
        for path, node in nodes
        if 'num_classes' in node and 'rpn_head' not in path
    )
    if not counts:
        raise InputError("The config's model has no num_classes. Start from one that has classes.")
    ((old, _),) = counts.most_common(1)
    for path, node in nodes:
        for key in ('num_classes', 'num_things_classes'):
            if node.get(key) == old and 'rpn_head' not in path:
                draft.set((*path, key), Expression('len(classes)'), WHY)
        if isinstance(weights := node.get('class_weight'), list):
            # One more weight than classes is that of "no object".
            kept = f'[1.0] * len(classes) + {weights[old:]}' if len(weights) > old else 'None'
            draft.set((*path, 'class_weight'), Expression(kept), WHY)
        for key in ('ignore_index', 'seg_pad_val'):
            if node.get(key, 255) != 255 and draft.cfg.default_scope == 'mmseg':
                draft.set((*path, key), 255, 'the dataset turns its ignore label into this')


def _set_data(
    draft: Draft, recipe: SmallRecipe, survey: Survey, root: Path, arguments: Mapping[str, Any]
) -> int:
    old_side = sizes.training_side(draft.cfg.train_dataloader)
    side = min(old_side, 32 * max(2, round(recipe.side(*survey.median_size) / 32)))
    if 'basesize_ratio_range' in draft.get(sizes.ANCHORS, {}):  # which hold for one size only
        side = old_side
    sizes.rescale_model(draft, side / old_side, side)
    if draft.get(('model', 'data_preprocessor', 'size')):
        draft.set(('model', 'data_preprocessor', 'size'), (side, side), WHY)
    old = [next(sources(draft.cfg[f'{split}_dataloader'].dataset)) for split in ('train', 'val')]
    train, test = (sizes.rescaled(each['pipeline'], side / old_side) for each in old)
    evaluator = recipe.fit((train, test), survey, side)

    shared = {
        name: draft.define(name, value) for name, value in arguments.items() if name != 'format'
    }
    dataset = dict(
        type='LcTDataset',
        data_root=draft.define('data_root', str(root.expanduser().absolute())),
        format=arguments['format'],
        metainfo=dict(classes=Expression('classes')),
        **shared,
    )
    path: tuple = ('train_dataloader', 'dataset')
    if 'dataset' in (mixer := draft.get(path)) and 'pipeline' in mixer:  # it mixes several images
        draft.set((*path, 'pipeline'), sizes.rescaled(mixer['pipeline'], side / old_side), WHY)
        path = (*path, 'dataset')
    train_set = dict(dataset, split='train', pipeline=draft.define('train_pipeline', train))
    draft.set(path, train_set, WHY)
    val_set = dict(dataset, split='val', pipeline=draft.define('test_pipeline', test))
    for split in ('val', 'test'):
        draft.set((f'{split}_dataloader', 'dataset'), dict(val_set, test_mode=True), WHY)
        draft.set((f'{split}_evaluator',), evaluator, WHY)
        if any(step.get('keep_ratio') for step in test):  # mmseg cannot batch unequal images
            draft.set((f'{split}_dataloader', 'batch_size'), 1, WHY)
    return side


def _set_schedule(draft: Draft, recipe: SmallRecipe, images: int, pretrained: str | None) -> str:
    cfg = draft.cfg
    if images < 2:
        raise InputError('BatchNorm needs at least two training images. Add more.')
    old_batch = cfg.train_dataloader.get('batch_size', 1)
    batch = min(recipe.batch, max(2, old_batch), images)
    steps = images // batch
    epochs = min(max(MIN_EPOCHS, math.ceil(recipe.min_steps / steps)), MAX_EPOCHS)
    tuning.stretch_hooks(draft, epochs / draft.get(('train_cfg', 'max_epochs'), epochs), WHY)
    if pretrained:
        draft.set(('load_from',), from_anywhere(pretrained), WHY)
        if any(
            step.get('type') == 'Pretrained' for step in walk(cfg.model.backbone.get('init_cfg'))
        ):
            draft.set(('model', 'backbone', 'init_cfg'), None, WHY)
    trained = bool(cfg.get('load_from') or handover.names_weights(cfg))
    rate = RATE * math.sqrt(batch / recipe.batch) * (1 if is_ours(cfg) and not trained else GENTLER)
    optimizer = draft.get(('optim_wrapper', 'optimizer'), {})
    if optimizer.get('type') != 'AdamW':
        rate = optimizer['lr'] * batch / draft.get(('auto_scale_lr', 'base_batch_size'), old_batch)
    rate = float(f'{rate:.2g}')

    interval = math.ceil(epochs / VALIDATIONS)
    settings: dict[tuple, Any] = {
        ('train_dataloader', 'batch_size'): batch,
        ('train_dataloader', 'sampler'): dict(type='DefaultSampler', shuffle=True),
        ('train_cfg',): dict(type='EpochBasedTrainLoop', max_epochs=epochs, val_interval=interval),
        ('optim_wrapper', 'optimizer', 'lr'): rate,
        ('param_scheduler',): [dict(type='LcTWarmCosineLR', warm_up=0.05, by_epoch=False)],
        ('auto_scale_lr', 'base_batch_size'): batch,
        ('default_hooks', 'checkpoint', 'interval'): 1,
        ('default_hooks', 'checkpoint', 'max_keep_ckpts'): 3,
        ('default_hooks', 'checkpoint', 'save_best'): task_of(cfg).score,
        ('randomness', 'seed'): 0,
    }
    # BatchNorm cannot train on a last batch of one.
    dropping = (
        ('batch_sampler', 'drop_last')
        if cfg.train_dataloader.get('batch_sampler')
        else ('drop_last',)
    )
    settings[('train_dataloader', *dropping)] = True
    for path, default in (
        (('optim_wrapper', 'accumulative_counts'), 1),
        (('default_hooks', 'checkpoint', 'by_epoch'), True),
        (('default_hooks', 'checkpoint', 'rule'), None),
        (('log_processor', 'by_epoch'), True),
        (('default_hooks', 'logger', 'log_metric_by_epoch'), True),
        (('starts_from',), None),
        (('work_dir',), None),
    ):
        if draft.get(path, default) != default:
            settings[path] = default
    for path, value in settings.items():
        draft.set(path, value, WHY)
    start = 'from trained weights' if trained else 'from scratch'
    return f'{epochs} epochs of {steps} steps {start}, at batch {batch} and rate {rate:g}'
