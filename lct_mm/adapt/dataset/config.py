"""Writes a config that trains well, as it stands, on a user's own dataset."""

import copy
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ...checkpoints.io import read_checkpoint
from ...checkpoints.loading import transfer
from ...common.config_tree import dotted, sources
from ...common.defaults import IMAGE_BACKEND
from ...common.errors import InputError, library_errors
from ...configuration import image_size, schedule
from ...configuration.building import build_inference_model
from ...configuration.editor import ConfigEditor
from ...configuration.learning_rate import LR
from ...configuration.literals import Expression
from ...configuration.start import apply_learning_rate, apply_weights, choose_start
from ...configuration.stated_settings import loading_steps
from ...datasets.custom.manifest import Manifest
from ...tasks import SEGMENTATION, get_task
from .. import dry_run
from ..runtime import state_runtime
from .augmentation import is_wanted, safe_steps
from .caps import raise_model_caps
from .input_size import choose_side
from .pipelines import FIT_PIPELINES
from .ssdlite import is_lct_ssdlite, use_short_run_settings

MIN_EPOCHS, MAX_EPOCHS, VALIDATIONS = 20, 300, 5
WHY = 'for this dataset'


def fit_to_data(
    editor: ConfigEditor,
    data: Manifest,
    dataset: Mapping[str, Any],
    *,
    pretrained: str | None,
    from_scratch: bool,
    side: int | None,
    augment: Collection[str],
) -> str:
    """Edit the config for the data, and try its model. Returns the recipe in words.

    ``dataset`` holds the arguments of ``LcTDataset`` that say how to read the files.
    """
    if not editor.get(('train_dataloader',)) or not editor.get(('val_dataloader',)):
        raise InputError(f'{editor.base.filename} does not train and validate. Choose another.')
    images = len(data.of('train'))
    if images < 2:
        raise InputError('BatchNorm needs at least two training images. Add more.')
    old_batch = editor.cfg.train_dataloader.get('batch_size', 1)
    batch = min(get_task(editor.cfg).small_batch_size, max(2, old_batch), images)
    with dry_run.isolated():
        start = choose_start(
            editor.cfg, 'new', pretrained=pretrained, from_scratch=from_scratch, batch=batch
        )
        state_runtime(editor)
        apply_weights(editor, start)
        apply_learning_rate(editor, start)
        notes = _set_classes(editor, data.classes)
        if start.weights and is_lct_ssdlite(editor):
            use_short_run_settings(editor)
        side = choose_side(editor.cfg, data, side)
        _set_data(editor, data, dataset, side, augment)
        raise_model_caps(editor, data)
        if editor.get(('model', 'bbox_head', 'type')) == 'SSDHead':
            editor.set(('model', 'train_cfg', 'learn_backgrounds'), True, WHY)
        length = _set_schedule(editor, images, batch)
        with library_errors(
            'The model does not run with these classes', 'Start from another config.'
        ):
            model = build_inference_model(dry_run.reduce_for_dry_run(editor.reread()))
            dry_run.predict(editor.cfg, model)
        if start.weights and start.target == 'model':
            transfer(model, read_checkpoint(start.weights), start.weights)
    if not augment:
        notes.append('If flips, colour changes or crops keep your labels true, pass --augment')
    origin = 'from trained weights' if start.weights else 'from scratch'
    rate = f'at batch {batch} and learning rate {editor.get(LR):g}'
    return '. '.join([f'{length} {origin}, {rate}, on images of {side} pixels', *notes])


def _set_classes(editor: ConfigEditor, classes: Sequence[str]) -> list[str]:
    """Fit the heads to the classes. Returns a sentence for each setting that had to go."""
    dataset = next(sources(editor.cfg.train_dataloader.dataset))
    old_names, notes = (dataset.get('metainfo') or {}).get('classes'), []
    editor.define('classes', tuple(classes))
    nodes = [*editor.nodes(('model',)), *editor.nodes(('data_preprocessor',))]
    counts = Counter(
        node['num_classes']
        for path, node in nodes
        if 'num_classes' in node and 'rpn_head' not in path
    )
    if not counts:
        raise InputError("The config's model has no num_classes. Start from one that has classes.")
    ((old, _),) = counts.most_common(1)
    has_same_classes = old == len(classes) and list(old_names or classes) == list(classes)
    for path, node in nodes:
        for key in ('num_classes', 'num_things_classes'):
            if node.get(key) == old and 'rpn_head' not in path:
                editor.set((*path, key), Expression('len(classes)'), WHY)
        weights = node.get('class_weight')
        if isinstance(weights, list | tuple) and not has_same_classes:
            # One more weight than classes is that of "no object".
            kept = f'[1.0] * len(classes) + {list(weights[old:])}'
            kept = kept if len(weights) > old else 'None'
            editor.set((*path, 'class_weight'), Expression(kept), WHY)
            if len(set(weights[:old])) > 1:
                notes.append(f'{dotted(path)}.class_weight is dropped: it was for other classes')
        for key in ('ignore_index', 'seg_pad_val'):
            if node.get(key, 255) != 255 and get_task(editor.cfg) is SEGMENTATION:
                editor.set((*path, key), 255, 'the dataset turns its ignore label into this')
    return notes


def _set_data(
    editor: ConfigEditor,
    data: Manifest,
    arguments: Mapping[str, Any],
    side: int,
    augment: Collection[str],
) -> None:
    task, old_side = get_task(editor.cfg), image_size.training_side(editor.cfg)
    image_size.rescale_model(editor, side / old_side, side)
    if editor.get(('model', 'data_preprocessor', 'size')):
        editor.set(('model', 'data_preprocessor', 'size'), (side, side), WHY)
    old = [next(sources(editor.cfg[f'{split}_dataloader'].dataset)) for split in ('train', 'val')]
    train = image_size.rescaled(old[0]['pipeline'], side / old_side)
    test = image_size.rescaled(
        old[1]['pipeline'], image_size.test_ratio(editor.cfg, side, old_side)
    )
    evaluator = FIT_PIPELINES[task]((train, test), data, side, augment)

    def fitted(pipeline: list) -> list:
        for step in loading_steps(pipeline) if data.pixel_range else ():
            step['imdecode_backend'] = dict(backend=IMAGE_BACKEND, pixel_range=data.pixel_range)
        return safe_steps(pipeline, augment)

    train, test = fitted(train), fitted(test)
    for path, hook in list(editor.nodes(('custom_hooks',))):
        if later := hook.get('switch_pipeline'):
            editor.set((*path, 'switch_pipeline'), fitted(copy.deepcopy(later)), WHY)
    if editor.get(('model', 'train_cfg', 'augments')) and not is_wanted('crop', augment):
        editor.set(('model', 'train_cfg'), None, 'CutMix can hide what the label is about')

    dataset: dict[str, Any] = dict(type='LcTDataset', metainfo=dict(classes=Expression('classes')))
    dataset |= {
        name: editor.define(name, value) for name, value in arguments.items() if name != 'format'
    }
    dataset['format'] = arguments['format']
    path = ('train_dataloader', 'dataset')
    if 'dataset' in (mixer := editor.get(path)) and 'pipeline' in mixer:  # it mixes several images
        editor.set(
            (*path, 'pipeline'),
            fitted(image_size.rescaled(mixer['pipeline'], side / old_side)),
            WHY,
        )
        path = (*path, 'dataset')
    train_set = dict(dataset, split='train', pipeline=editor.define('train_pipeline', train))
    editor.set(path, train_set, WHY)
    val_set = dict(dataset, split='val', pipeline=editor.define('test_pipeline', test))
    for split in ('val', 'test'):
        editor.set((f'{split}_dataloader', 'dataset'), dict(val_set, test_mode=True), WHY)
        editor.set((f'{split}_evaluator',), evaluator, WHY)
        if any(step.get('keep_ratio') for step in test):  # mmseg cannot batch unequal images
            editor.set((f'{split}_dataloader', 'batch_size'), 1, WHY)


def _set_schedule(editor: ConfigEditor, images: int, batch: int) -> str:
    cfg, task = editor.cfg, get_task(editor.cfg)
    steps = images // batch
    epochs = min(max(MIN_EPOCHS, math.ceil(task.min_steps / steps)), MAX_EPOCHS)
    schedule.stretch_hooks(editor, epochs / editor.get(('train_cfg', 'max_epochs'), epochs), WHY)

    interval = math.ceil(epochs / VALIDATIONS)
    settings: dict[tuple, Any] = {
        ('train_dataloader', 'batch_size'): batch,
        ('train_dataloader', 'sampler'): dict(type='DefaultSampler', shuffle=True),
        ('train_cfg',): dict(type='EpochBasedTrainLoop', max_epochs=epochs, val_interval=interval),
        ('param_scheduler',): [dict(type='LcTWarmCosineLR', warm_up=0.05, by_epoch=False)],
        ('auto_scale_lr', 'base_batch_size'): batch,
        ('default_hooks', 'checkpoint', 'type'): editor.get(
            ('default_hooks', 'checkpoint', 'type'), 'CheckpointHook'
        ),
        ('default_hooks', 'checkpoint', 'interval'): 1,
        ('default_hooks', 'checkpoint', 'max_keep_ckpts'): 3,
        ('default_hooks', 'checkpoint', 'save_best'): task.metric,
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
        if editor.get(path, default) != default:
            settings[path] = default
    for path, value in settings.items():
        editor.set(path, value, WHY)
    return f'{epochs} epochs of {steps} steps'
