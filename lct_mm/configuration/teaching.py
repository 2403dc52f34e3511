"""Changes a config for ``train --unlabelled``: its setting ``teaching``, and the run's length."""

import math
from collections.abc import Sequence

from ..common.defaults import DEFAULT_TEACHER
from ..common.errors import InputError
from ..tasks import get_task
from .editor import ConfigEditor
from .schedule import count_training_images, length_in_epochs, stretch_schedule

#: By default a run keeps its config's number of steps, but has at least this many epochs.
MIN_EPOCHS = 20
REASON = 'for --unlabelled'


def add_teaching(
    editor: ConfigEditor,
    folders: Sequence[str] | None,
    teacher: str | None,
    has_given_epochs: bool,
    processes: int,
) -> None:
    """Make a config learn from unlabelled photos too.

    Args:
        editor: Holds the config, with all other flags applied.
        folders: The folders of unlabelled photos, or None to keep the config's.
        teacher: A timm model's name or a folder, or None for the config's or the default.
        has_given_epochs: Whether the user has chosen the number of epochs, which then stands.
        processes: How many processes will train.
    """
    task = get_task(editor.cfg)
    if not task.learns_from_unlabelled:
        raise InputError(f'--unlabelled is for classification, not for {task.name}. Leave it out.')
    folders = folders or editor.get(('teaching', 'photos'))
    if not folders:
        raise InputError('--teacher belongs to --unlabelled. Add that, or leave it out.')
    teacher = teacher or editor.get(('teaching', 'teacher'), DEFAULT_TEACHER)

    epochs = length_in_epochs(editor.cfg, processes)
    images_before = count_training_images(editor.cfg)
    editor.set(('teaching',), dict(photos=list(folders), teacher=teacher), REASON)
    growth = count_training_images(editor.cfg) / images_before
    stretch_schedule(editor, growth, include_epochs=False, reason=REASON)
    is_length_fixed = any(editor.is_fixed(('train_cfg', k)) for k in ('max_epochs', 'max_iters'))
    if growth > 1 and not (has_given_epochs or is_length_fixed):
        fewer_epochs = math.ceil(max(epochs / growth, min(epochs, MIN_EPOCHS)))
        stretch_schedule(editor, fewer_epochs / epochs, include_epochs=True, reason=REASON)

    for path in (('train_cfg', 'augments'), ('data_preprocessor', 'batch_augments')):
        if editor.get(('model', *path)):
            editor.set(('model', *path), None, "the teacher's features are of unmixed images")
