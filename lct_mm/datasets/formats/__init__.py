"""Readers of label formats, one in each module.

A new reader needs a row in ``FORMATS``. To be detected without ``--format``, it also needs a place
in a ``search_order`` of ``custom/task_rules.py``.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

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
from .file_tree import FileTree
from .options import ReadOptions
from .records import LabelRecords


class Format(NamedTuple):
    """A label format and its reader."""

    #: The format's name in messages.
    description: str
    #: The task that the format is made for.
    task: Task
    read: Callable[[FileTree, ReadOptions], LabelRecords]
    #: Whether each image has a label file of its own.
    has_many_files: bool = True
    #: Whether coordinates are fractions of the image's sides.
    is_relative: bool = False


_yolo = partial(Format, task=DETECTION, is_relative=True)

#: The formats, by the name that ``--format`` takes.
FORMATS = {
    'coco': Format('COCO JSON', DETECTION, coco_json.read, has_many_files=False),
    'voc': Format('VOC XML', DETECTION, voc_xml.read),
    'cvat': Format('CVAT XML', DETECTION, cvat_xml.read, has_many_files=False),
    'labelme': Format('LabelMe JSON', DETECTION, labelme_json.read),
    'yolo': _yolo('YOLO text', read=yolo_txt.read),
    'yolo_pose': _yolo('YOLO text with keypoints', read=yolo_txt.read),
    'yolo_polygons': _yolo('YOLO text with polygons', read=yolo_txt.read),
    'cityscapes': Format("Cityscapes' layout", SEGMENTATION, cityscapes.read),
    'masks': Format('images with masks', SEGMENTATION, mask_folders.read),
    'jpeg_masks': Format('images with JPEG masks', SEGMENTATION, mask_folders.read_lossy),
    'csv': Format('a CSV table of classes', CLASSIFICATION, class_table.read, has_many_files=False),
    'folders': Format(
        'one folder of images for each class',
        CLASSIFICATION,
        class_folders.read,
        has_many_files=False,
    ),
}


def formats_for(*tasks: Task) -> list[str]:
    """Return the names of the formats that are made for any of these tasks."""
    return [name for name, format in FORMATS.items() if format.task in tasks]
