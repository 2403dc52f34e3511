"""Describes how classification, detection and segmentation differ, beyond what configs say."""

from collections.abc import Mapping

from ..common.errors import InputError
from .base import Task
from .classification import CLASSIFICATION
from .detection import DETECTION
from .segmentation import SEGMENTATION

#: The tasks, keyed by the name of their OpenMMLab library.
TASKS: dict[str, Task] = {task.library: task for task in (CLASSIFICATION, DETECTION, SEGMENTATION)}


def get_task(cfg: Mapping) -> Task:
    """Return the task of a config, from its ``default_scope``. Raise if the scope is unknown."""
    scope = cfg.get('default_scope')
    if scope not in TASKS:
        raise InputError(
            f"The config's default_scope is {scope!r}. Set it to one of {list(TASKS)}."
        )
    return TASKS[scope]
