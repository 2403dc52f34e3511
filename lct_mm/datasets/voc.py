"""PASCAL VOC's classes and colours, which both segmentation stages share."""

from collections.abc import Sequence
from typing import Any, ClassVar

from mmengine.dataset import BaseDataset

IGNORE = 255

CLASSES = (
    *('background', 'aeroplane', 'bicycle', 'bird', 'boat', 'bottle', 'bus', 'car', 'cat', 'chair'),
    *('cow', 'diningtable', 'dog', 'horse', 'motorbike', 'person', 'pottedplant', 'sheep', 'sofa'),
    *('train', 'tvmonitor'),
)


def palette(count: int) -> list[list[int]]:
    """VOC's colours: a label's bits are dealt to red, green and blue, from the top bit down."""
    return [
        [sum((label >> (3 * i + channel) & 1) << (7 - i) for i in range(8)) for channel in range(3)]
        for label in range(count)
    ]


class VOCClassesDataset(BaseDataset):
    """A dataset for mmseg with VOC's classes, unless ``metainfo`` names others."""

    METAINFO: ClassVar[dict[str, Sequence]] = dict(classes=CLASSES)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._metainfo.setdefault('palette', palette(len(self._metainfo['classes'])))

    def get_data_info(self, idx: int) -> dict:
        return dict(super().get_data_info(idx), seg_fields=[], reduce_zero_label=False)
