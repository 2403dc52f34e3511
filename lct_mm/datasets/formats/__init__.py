"""Readers of label formats, one a file. A new reader needs only its row in ``FORMATS``."""

from collections.abc import Callable
from dataclasses import dataclass

from ...tasks import CLASSIFICATION, DETECTION, SEGMENTATION, Task
from . import (
    cityscapes,
    class_folders,
    class_table,
    coco_json,
    cvat_xml,
    labelme_json,
    mask_folders,
    voc_xml,
    yolo_txt,
)
from .annotations import Annotations
from .file_tree import FileTree


@dataclass(frozen=True)
class Format:
    description: str
    task: Task
    read: Callable[[FileTree], Annotations]
    #: Whether it is tried only where no other format has found labels.
    is_fallback: bool = False


FORMATS = {
    'coco': Format('COCO JSON', DETECTION, coco_json.read),
    'voc': Format('VOC XML', DETECTION, voc_xml.read),
    'cvat': Format('CVAT XML', DETECTION, cvat_xml.read),
    'labelme': Format('LabelMe JSON', DETECTION, labelme_json.read),
    'yolo': Format('YOLO text', DETECTION, yolo_txt.read),
    'cityscapes': Format("Cityscapes' layout", SEGMENTATION, cityscapes.read),
    'masks': Format('images with masks', SEGMENTATION, mask_folders.read),
    'jpeg_masks': Format('images with JPEG masks', SEGMENTATION, mask_folders.read_lossy, True),
    'csv': Format('a CSV table of classes', CLASSIFICATION, class_table.read),
    'folders': Format(
        'one folder of images for each class', CLASSIFICATION, class_folders.read, True
    ),
}


def formats_for(task: Task) -> list[str]:
    """A segmenter also learns from the polygons of a detector's formats."""
    tasks = (task, DETECTION) if task is SEGMENTATION else (task,)
    names = [name for wanted in tasks for name, each in FORMATS.items() if each.task is wanted]
    return sorted(names, key=lambda name: FORMATS[name].is_fallback)
