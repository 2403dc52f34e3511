"""Readers of label formats, one a file. A new reader needs only its row in ``FORMATS``."""

from collections.abc import Callable
from dataclasses import dataclass

from ...tasks import CLASSIFICATION, DETECTION, SEGMENTATION, Task
from . import class_folders, coco_json, mask_folders, voc_xml
from .annotations import Annotations
from .file_tree import FileTree


@dataclass(frozen=True)
class Format:
    description: str
    task: Task
    read: Callable[[FileTree], Annotations]
    #: The folder of VOC's ImageSets whose lists apply. None if no list does.
    lists: str | None = None


FORMATS = {
    'coco': Format('COCO JSON', DETECTION, coco_json.read, 'Main'),
    'voc': Format('VOC XML', DETECTION, voc_xml.read, 'Main'),
    'masks': Format('images with PNG masks', SEGMENTATION, mask_folders.read, 'Segmentation'),
    'folders': Format('one folder of images for each class', CLASSIFICATION, class_folders.read),
}
