"""Readers of label formats, one a file. A new reader needs only its row in ``FORMATS``."""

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
from .records import Reading


class Format(NamedTuple):
    description: str
    task: Task
    read: Callable[[FileTree, ReadOptions], Reading]
    #: Whether each image has a label file of its own.
    has_many_files: bool = True
    #: Whether coordinates are fractions of the image's sides.
    is_relative: bool = False


_yolo = partial(Format, task=DETECTION, is_relative=True)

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
        'one folder of images for each class', CLASSIFICATION, class_folders.read, False
    ),
}

_SHAPES = ('coco', 'voc', 'cvat', 'labelme', 'yolo')

#: What is tried for each task, group by group, until a group has labels. A segmenter also learns
#: from polygons.
SEARCH_ORDER: dict[Task, list[tuple[str, ...]]] = {
    CLASSIFICATION: [('csv', 'folders')],
    DETECTION: [_SHAPES],
    SEGMENTATION: [('cityscapes', 'masks'), _SHAPES, ('jpeg_masks',)],
}


def formats_for(task: Task) -> list[str]:
    tasks = (task, DETECTION) if task is SEGMENTATION else (task,)
    return [name for name, format in FORMATS.items() if format.task in tasks]
