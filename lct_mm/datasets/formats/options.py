"""The user's options for reading a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """The flags of ``new`` and ``test``, which are also the arguments of ``LcTDataset``."""

    #: One of ``FORMATS``. None asks for it to be detected.
    format: str | None = None
    #: Glob patterns, relative to the dataset's folder. A label file must match one of them.
    labels: Sequence[str] | None = None
    #: The titles of a table's column of images and its column of classes.
    columns: Sequence[str] | None = None
    #: The folders and files of ``'train'``, ``'val'``, ``'test'`` and ``'skip'``.
    splits: Mapping[str, Sequence[str]] | None = None
    #: The class names, in order.
    classes: Sequence[str] | None = None
    #: Each class's number or (red, green, blue) in the masks. By default 0, 1, 2...
    mask_values: Sequence | None = None
    #: A mask value that is neither learned nor scored. 255 is ignored as well.
    ignore_label: int | None = None
    #: For black and white masks, the lowest brightness that is read as 255.
    mask_threshold: int | None = None
    #: Whether to leave out every missing or unusable image, even when scoring.
    skip_faulty: bool = False

    def paths(self, split: str) -> Sequence[str]:
        """Return the paths that the user gave for a split, or for ``'skip'``."""
        return (self.splits or {}).get(split, ())
