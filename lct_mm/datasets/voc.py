"""PASCAL VOC's classes and colours, which the COCO and VOC-AUG segmentation datasets share."""

from collections.abc import Sequence
from typing import Any, ClassVar

from mmengine.dataset import BaseDataset

#: The mask value of pixels that are neither learned nor scored.
IGNORE_INDEX = 255

CLASSES = (
    'background', 'aeroplane', 'bicycle', 'bird', 'boat', 'bottle', 'bus', 'car', 'cat', 'chair',
    'cow', 'diningtable', 'dog', 'horse', 'motorbike', 'person', 'pottedplant', 'sheep', 'sofa',
    'train', 'tvmonitor',
)  # fmt: skip


def palette(count: int) -> list[list[int]]:
    """Return VOC's RGB colour for each of the first ``count`` class numbers."""
    return [[_channel_value(label, channel) for channel in range(3)] for label in range(count)]


def _channel_value(label: int, channel: int) -> int:
    """Return one channel of a class's VOC colour.

    The label's bits go to red, green and blue in turn, filling each channel from its top bit down.
    """
    return sum(((label >> (3 * bit + channel)) & 1) << (7 - bit) for bit in range(8))


class VOCClassesDataset(BaseDataset):
    """A dataset for mmseg with VOC's classes, unless ``metainfo`` names others."""

    METAINFO: ClassVar[dict[str, Sequence]] = dict(classes=CLASSES)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._metainfo.setdefault('palette', palette(len(self._metainfo['classes'])))

    def get_data_info(self, idx: int) -> dict:
        """Return a sample's data, with the fields that mmseg's transforms expect."""
        return dict(super().get_data_info(idx), seg_fields=[], reduce_zero_label=False)
