"""Edits a config so that it trains well on a user's dataset, without further tuning."""

import copy
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ...checkpoints.io import read_checkpoint
from ...checkpoints.loading import load_for_fine_tuning
from ...common.config_tree import dotted, leaf_datasets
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
from ...tasks import get_task
from .. import dry_run
from ..runtime import add_runtime_settings
from .augmentation import is_wanted, remove_unsafe_steps
from .caps import raise_model_caps
from .input_size import choose_side
from .pipelines import FIT_PIPELINES
from .ssdlite import is_lct_ssdlite, use_short_run_settings

#: A run has at least this many epochs, however large the dataset is.
MIN_EPOCHS = 20
#: A run has at most this many epochs, however small the dataset is.
MAX_EPOCHS = 300
#: A run validates about this many times.
VALIDATIONS = 5
#: The reason that is recorded for most changes.
REASON = 'for this dataset'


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
    """Edit a config's weights, classes, data and schedule for a dataset, and dry-run its model.

    Args:
        editor: The editor of the base config.
        data: The dataset's manifest.
        dataset: The arguments of ``LcTDataset`` that say how to read the files.
        pretrained: A checkpoint to start from, instead of the default weights.
        from_scratch: Start from random weights.
        side: The side of the training input in pixels, or None to choose it from the images.
        augment: The kinds of augmentation that keep the labels correct.

    Returns:
        A description of the training recipe, followed by any notes for the user.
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
        add_runtime_settings(editor)
        apply_weights(editor, start)
        apply_learning_rate(editor, start)
        notes = _set_classes(editor, data.classes)
        if start.weights and is_lct_ssdlite(editor):
            use_short_run_settings(editor)
        side = choose_side(editor.cfg, data, side)
        _set_data(editor, data, dataset, side, augment)
        raise_model_caps(editor, data)
        if editor.get(('model', 'bbox_head', 'type')) == 'SSDHead':
            editor.set(('model', 'train_cfg', 'learn_backgrounds'), True, REASON)
        run_length = _set_schedule(editor, images, batch)
        with library_errors(
            'The model does not run with these classes', 'Start from another config.'
        ):
            model = build_inference_model(dry_run.reduce_for_dry_run(editor.reread()))
            dry_run.predict(editor.cfg, model)
        if start.weights and start.target == 'model':
            # Loading the weights now shows whether they fit the model.
            load_for_fine_tuning(model, read_checkpoint(start.weights), start.weights)
    if not augment:
        notes.append('If flips, colour changes or crops keep your labels true, pass --augment')
    origin = 'from trained weights' if start.weights else 'from scratch'
    rate = f'at batch {batch}'
    if editor.get(LR):  # a config with several optimisers has no single rate
        rate += f' and learning rate {editor.get(LR):g}'
    return '. '.join([f'{run_length} {origin}, {rate}, on images of {side} pixels', *notes])


def _set_classes(editor: ConfigEditor, classes: Sequence[str]) -> list[str]:
    """Fit the model's numbers of classes, class weights and ignore label to the dataset.

    Returns:
        A note for the user about each list of unequal class weights that was dropped.
    """
    dataset = next(leaf_datasets(editor.cfg.train_dataloader.dataset))
    old_names = (dataset.get('metainfo') or {}).get('classes')
    editor.define('classes', tuple(classes))
    nodes = [*editor.nodes(('model',)), *editor.nodes(('data_preprocessor',))]
    # An RPN only tells objects from background, so its number of classes is not the dataset's.
    stated_counts = Counter(
        node['num_classes']
        for path, node in nodes
        if 'num_classes' in node and 'rpn_head' not in path
    )
    if not stated_counts:
        raise InputError("The config's model has no num_classes. Start from one that has classes.")
    old_count = stated_counts.most_common(1)[0][0]
    has_same_classes = old_count == len(classes) and list(old_names or classes) == list(classes)

    notes = []
    for path, node in nodes:
        for key in ('num_classes', 'num_things_classes'):
            if node.get(key) == old_count and 'rpn_head' not in path:
                editor.set((*path, key), Expression('len(classes)'), REASON)
        weights = node.get('class_weight')
        if isinstance(weights, list | tuple) and not has_same_classes:
            if len(weights) > old_count:
                # The weight after those of the classes is for "no object", and is kept.
                new_weights = f'[1.0] * len(classes) + {list(weights[old_count:])}'
            else:
                new_weights = 'None'
            editor.set((*path, 'class_weight'), Expression(new_weights), REASON)
            if len(set(weights[:old_count])) > 1:
                notes.append(f'{dotted(path)}.class_weight is dropped: it was for other classes')
        if get_task(editor.cfg).has_pixel_labels:
            for key in ('ignore_index', 'seg_pad_val'):
                if node.get(key, 255) != 255:
                    editor.set((*path, key), 255, 'the dataset turns its ignore label into this')
    return notes


def _set_data(
    editor: ConfigEditor,
    data: Manifest,
    arguments: Mapping[str, Any],
    side: int,
    augment: Collection[str],
) -> None:
    """Set the input size, and replace the config's pipelines, datasets and evaluators.

    ``arguments`` are those of ``LcTDataset`` that say how to read the files.
    """
    task = get_task(editor.cfg)
    old_side = image_size.training_side(editor.cfg)
    ratio = side / old_side
    image_size.rescale_model(editor, ratio, side)
    if editor.get(('model', 'data_preprocessor', 'size')):
        editor.set(('model', 'data_preprocessor', 'size'), (side, side), REASON)

    old_train_set = next(leaf_datasets(editor.cfg.train_dataloader.dataset))
    old_val_set = next(leaf_datasets(editor.cfg.val_dataloader.dataset))
    test_ratio = image_size.test_ratio(editor.cfg, side, old_side)
    train_pipeline = image_size.rescaled(old_train_set['pipeline'], ratio)
    test_pipeline = image_size.rescaled(old_val_set['pipeline'], test_ratio)
    evaluator = FIT_PIPELINES[task](train_pipeline, test_pipeline, data, side, augment)
    train_pipeline = _finish_pipeline(train_pipeline, data, augment)
    test_pipeline = _finish_pipeline(test_pipeline, data, augment)

    for path, hook in list(editor.nodes(('custom_hooks',))):
        if later_pipeline := hook.get('switch_pipeline'):
            later_pipeline = _finish_pipeline(copy.deepcopy(later_pipeline), data, augment)
            editor.set((*path, 'switch_pipeline'), later_pipeline, REASON)
    if editor.get(('model', 'train_cfg', 'augments')) and not is_wanted('crop', augment):
        editor.set(('model', 'train_cfg'), None, 'CutMix can hide what the label is about')

    dataset: dict[str, Any] = dict(type='LcTDataset', metainfo=dict(classes=Expression('classes')))
    for name, value in arguments.items():
        if name != 'format':
            dataset[name] = editor.define(name, value)
    dataset['format'] = arguments['format']

    path = ('train_dataloader', 'dataset')
    wrapper = editor.get(path)
    if 'dataset' in wrapper and 'pipeline' in wrapper:
        # This wrapper mixes several images, as for mosaics. It stays around the new dataset.
        mixing_pipeline = image_size.rescaled(wrapper['pipeline'], ratio)
        editor.set((*path, 'pipeline'), _finish_pipeline(mixing_pipeline, data, augment), REASON)
        path = (*path, 'dataset')
    train_set = dict(
        dataset, split='train', pipeline=editor.define('train_pipeline', train_pipeline)
    )
    editor.set(path, train_set, REASON)

    val_set = dict(dataset, split='val', pipeline=editor.define('test_pipeline', test_pipeline))
    for split in ('val', 'test'):
        editor.set((f'{split}_dataloader', 'dataset'), dict(val_set, test_mode=True), REASON)
        editor.set((f'{split}_evaluator',), evaluator, REASON)
        if any(step.get('keep_ratio') for step in test_pipeline):
            # mmseg cannot batch images of different sizes.
            editor.set((f'{split}_dataloader', 'batch_size'), 1, REASON)


def _finish_pipeline(pipeline: list, data: Manifest, augment: Collection[str]) -> list:
    """Return a pipeline without the augmentation that could make a label wrong.

    If the images have more than 8 bits, its loading steps also get their pixel range, in place.
    """
    if data.pixel_range:
        for step in loading_steps(pipeline):
            step['imdecode_backend'] = dict(backend=IMAGE_BACKEND, pixel_range=data.pixel_range)
    return remove_unsafe_steps(pipeline, augment)


def _set_schedule(editor: ConfigEditor, images: int, batch: int) -> str:
    """Set an epoch-based schedule, with its batch size, validation and checkpoints.

    Args:
        editor: The editor of the config.
        images: The number of training images.
        batch: The batch size.

    Returns:
        The length of the run in words, such as ``'20 epochs of 45 steps'``.
    """
    task = get_task(editor.cfg)
    steps_per_epoch = images // batch
    epochs = min(max(MIN_EPOCHS, math.ceil(task.min_steps / steps_per_epoch)), MAX_EPOCHS)
    old_epochs = editor.get(('train_cfg', 'max_epochs'), epochs)
    schedule.stretch_hooks(editor, epochs / old_epochs, REASON)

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
    # An incomplete last batch is dropped, because BatchNorm cannot train on a single image.
    if editor.cfg.train_dataloader.get('batch_sampler'):
        settings['train_dataloader', 'batch_sampler', 'drop_last'] = True
    else:
        settings['train_dataloader', 'drop_last'] = True
    # These settings return to their defaults, and are written only if the base config differs.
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
        editor.set(path, value, REASON)
    return f'{epochs} epochs of {steps_per_epoch} steps'
