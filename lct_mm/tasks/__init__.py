"""What differs between classification, detection and segmentation, beyond what a config says."""

from collections.abc import Mapping

from ..common.errors import InputError
from .base import Task
from .classification import Classification
from .detection import Detection
from .segmentation import Segmentation

CLASSIFICATION, DETECTION, SEGMENTATION = Classification(), Detection(), Segmentation()
#: By library.
TASKS: dict[str, Task] = {task.library: task for task in (CLASSIFICATION, DETECTION, SEGMENTATION)}


def get_task(cfg: Mapping) -> Task:
    scope = cfg.get('default_scope')
    if scope not in TASKS:
        raise InputError(
            f"The config's default_scope is {scope!r}. Set it to one of {list(TASKS)}."
        )
    return TASKS[scope]
