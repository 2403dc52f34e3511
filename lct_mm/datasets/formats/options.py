"""What the user has said about how to read a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """The flags of ``new`` and ``test``, which are also the arguments of ``LcTDataset``."""

    #: One of ``FORMATS``. None asks for it to be detected.
    format: str | None = None
    #: Patterns, from the dataset's folder, of which a label file must match one.
    labels: Sequence[str] | None = None
    #: The titles of a table's column of images and its column of classes.
    columns: Sequence[str] | None = None
    #: The folders and files of ``'train'``, ``'val'``, ``'test'`` and ``'skip'``.
    splits: Mapping[str, Sequence[str]] | None = None
    classes: Sequence[str] | None = None
    #: Each class's number or (red, green, blue) in the masks. By default 0, 1, 2...
    mask_values: Sequence | None = None
    #: A number in the masks that is neither learned nor scored. So is 255.
    ignore_label: int | None = None
    #: For masks of black and white, the least brightness that is read as 255.
    mask_threshold: int | None = None
    #: Leave out every image that is missing or cannot be used, also from a score.
    skip_faulty: bool = False

    def paths(self, split: str) -> Sequence[str]:
        return (self.splits or {}).get(split, ())
