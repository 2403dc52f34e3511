"""The description of a dataset to read."""

from dataclasses import dataclass
from pathlib import Path

from ...tasks import Task
from ..formats.options import ReadOptions


@dataclass(frozen=True)
class Request:
    """Which dataset to read, and how."""

    root: Path
    task: Task
    options: ReadOptions
    #: Why the dataset is read:
    #:
    #: - ``'new'``: for ``lct-mm new``, which chooses the classes and the mask code.
    #: - ``'config'``: for a config, whose options give the classes and the mask code.
    #: - ``'format 1'``: the same, for a config without a split record. Its split is migrated.
    #: - ``'test'``: for ``lct-mm test --data-root``, which matches the classes by name.
    purpose: str = 'config'
    #: Whether all images are taken as one test split.
    is_whole: bool = False
