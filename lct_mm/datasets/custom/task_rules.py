"""How each task's labels are found, checked and turned into a dataset's samples."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from scipy.cluster.hierarchy import DisjointSet

from ...common.errors import InputError
from ...tasks import CLASSIFICATION, DETECTION, SEGMENTATION, Task
from .. import voc
from ..formats import formats_for
from ..formats.file_tree import FileTree
from ..formats.findings import Finding, FindingKind
from ..formats.mask_values import MaskCode
from ..formats.records import VOID, Sample
from . import painting
from .check import CheckedSamples, check_boxes, check_files
from .classes import with_background
from .detect import Labels
from .fingerprints import FileReader
from .mask_code import check_with_masks
from .request import Request

#: The detection formats that are tried without `--format`.
BOX_AND_POLYGON_FORMATS = ('coco', 'voc', 'cvat', 'labelme', 'yolo')

#: A mask has one byte for each pixel, and 255 marks the ignored pixels.
MAX_MASK_CLASSES = 255


class TaskRules(ABC):
    """The parts of reading a dataset that depend on the task, in the order in which they run."""

    #: The formats that `--format` may name.
    formats: Sequence[str]
    #: The groups of formats that are tried without `--format`, until one group has usable labels.
    search_order: Sequence[tuple[str, ...]]
    #: Whether `--ignore-label`, `--mask-values` and `--mask-threshold` apply.
    takes_mask_flags = False
    #: Whether two formats in one folder may have different names for the same classes.
    formats_may_rename_classes = False
    #: The folder under VOC's `ImageSets` that has this task's split lists.
    voc_list_folder = 'Main'

    def can_learn_from(self, labels: Labels) -> bool:
        """Return True if the labels that one format's reader found are usable for the task."""
        return bool(labels.samples)

    def paints(self, format: str) -> bool:
        """Return True if the polygons of this format are painted as masks."""
        return False

    @abstractmethod
    def check(
        self,
        request: Request,
        labels: Labels,
        classes: list[str],
        files: FileTree,
        reader: FileReader,
    ) -> tuple[CheckedSamples, list[str], MaskCode]:
        """Check the files and their labels. Return the usable samples, classes and mask code.

        ``classes`` are the names that the user or the config gave, and may be empty. They are
        returned unchanged unless mask files decide them.
        """

    def final_classes(self, classes: list[str], format: str) -> list[str]:
        """Return the classes that the model predicts, given the classes of the labels."""
        return classes

    def duplicate_findings(
        self, samples: Sequence[Sample], photos: DisjointSet, files: FileTree
    ) -> list[Finding]:
        """Return findings for duplicates whose labels conflict. ``photos`` groups the digests."""
        return []

    def palette(self, num_classes: int) -> list[list[int]]:
        """Return an RGB colour for each class. VOC's first colour, black, is skipped."""
        return voc.palette(num_classes + 1)[1:]

    @abstractmethod
    def label_fields(self, sample: Sample, class_ids: Mapping[str, int]) -> dict[str, Any]:
        """Return a sample's labels as the fields that the task's pipelines expect."""

    def pipeline_fields(self, code: MaskCode) -> dict[str, Any]:
        """Return the fields that are added to a sample each time that it is fetched."""
        return {}


class ClassificationRules(TaskRules):
    """Each image has one class, from its folder or from a table."""

    formats = formats_for(CLASSIFICATION)
    search_order = (('csv', 'folders'),)
    formats_may_rename_classes = True

    def check(
        self,
        request: Request,
        labels: Labels,
        classes: list[str],
        files: FileTree,
        reader: FileReader,
    ) -> tuple[CheckedSamples, list[str], MaskCode]:
        """Check the image files. The classes are returned unchanged, with an empty mask code."""
        return check_files(labels, files, reader, MaskCode()), classes, MaskCode()

    def duplicate_findings(
        self, samples: Sequence[Sample], photos: DisjointSet, files: FileTree
    ) -> list[Finding]:
        """Return a finding for each photo whose copies are in more than one class."""
        by_photo: dict[str, dict[str, Path]] = defaultdict(dict)
        for sample in samples:
            by_photo[photos[sample.digest]][sample.instances[0].name] = sample.image
        return [
            Finding(FindingKind.TWO_CLASSES, ' and '.join(map(files.name, by_class.values())))
            for by_class in by_photo.values()
            if len(by_class) > 1
        ]

    def label_fields(self, sample: Sample, class_ids: Mapping[str, int]) -> dict[str, Any]:
        """Return the image's class number as ``gt_label``."""
        return dict(gt_label=class_ids[sample.instances[0].name])


class DetectionRules(TaskRules):
    """Each image has boxes, which may have outlines for instance segmentation."""

    formats = formats_for(DETECTION)
    search_order = (BOX_AND_POLYGON_FORMATS,)

    def check(
        self,
        request: Request,
        labels: Labels,
        classes: list[str],
        files: FileTree,
        reader: FileReader,
    ) -> tuple[CheckedSamples, list[str], MaskCode]:
        """Check the images and boxes. The classes are returned unchanged, with an empty code."""
        checked = check_files(labels, files, reader, MaskCode())
        return check_boxes(checked, labels.format, files), classes, MaskCode()

    def label_fields(self, sample: Sample, class_ids: Mapping[str, int]) -> dict[str, Any]:
        """Return the image's size and its ``instances`` in mmdet's form, without void regions."""
        instances = []
        for instance in sample.instances:
            if instance.name == VOID:
                continue
            fields = dict(
                bbox=instance.box,
                bbox_label=class_ids[instance.name],
                ignore_flag=int(instance.ignored),
            )
            if instance.outline:
                fields['mask'] = instance.outline
            instances.append(fields)
        height, width = sample.size or (0, 0)
        return dict(height=height, width=width, instances=instances)


class SegmentationRules(TaskRules):
    """Each image has a mask file, or polygons in a detection format that are painted as a mask."""

    formats = formats_for(SEGMENTATION, DETECTION)
    search_order = (('cityscapes', 'masks'), BOX_AND_POLYGON_FORMATS, ('jpeg_masks',))
    takes_mask_flags = True
    voc_list_folder = 'Segmentation'

    def can_learn_from(self, labels: Labels) -> bool:
        """Return True if there are mask files, or if at least one object has an outline."""
        if not self.paints(labels.format):
            return bool(labels.samples)
        return any(instance.outline for sample in labels.samples for instance in sample.instances)

    def paints(self, format: str) -> bool:
        """Return True for a detection format, whose polygons are painted as masks."""
        return format in DetectionRules.formats

    def check(
        self,
        request: Request,
        labels: Labels,
        classes: list[str],
        files: FileTree,
        reader: FileReader,
    ) -> tuple[CheckedSamples, list[str], MaskCode]:
        """Check polygons as for detection, or check the mask files and decide their code."""
        if self.paints(labels.format):
            return DetectionRules().check(request, labels, classes, files, reader)
        return check_with_masks(request, labels, classes, files, reader)

    def final_classes(self, classes: list[str], format: str) -> list[str]:
        """Return the classes, led by a background if polygons are painted. Raise if too many."""
        if self.paints(format):
            classes = with_background(classes)
        if len(classes) > MAX_MASK_CLASSES:
            raise InputError(
                f'There are {len(classes)} classes, and a mask has room for 255. Merge some.'
            )
        return classes

    def palette(self, num_classes: int) -> list[list[int]]:
        """Return VOC's RGB colour for each class, starting with black."""
        return voc.palette(num_classes)

    def label_fields(self, sample: Sample, class_ids: Mapping[str, int]) -> dict[str, Any]:
        """Return the image's size, and its mask's path or the ``regions`` to paint."""
        height, width = sample.size or (0, 0)
        if sample.mask:
            return dict(height=height, width=width, seg_map_path=str(sample.mask))
        return dict(height=height, width=width, regions=painting.regions(sample, class_ids))

    def pipeline_fields(self, code: MaskCode) -> dict[str, Any]:
        """Return the mask code and an empty ``seg_fields``, which ``LcTLoadMask`` needs."""
        return dict(mask_code=code, seg_fields=[])


TASK_RULES: dict[Task, TaskRules] = {
    CLASSIFICATION: ClassificationRules(),
    DETECTION: DetectionRules(),
    SEGMENTATION: SegmentationRules(),
}
