"""Writes detections as a dataset, for a labelling tool or for ``lct-mm new``."""

import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image

from ..common.files import atomic_write
from ..datasets.images import IMAGE_SUFFIXES
from .results import Result
from .writers import OutputNames, save_picture

#: The dataset's folder within the output folder of ``predict``.
DATASET_FOLDER = 'dataset'


class LabelWriter(ABC):
    """Writes images and their detections as a dataset. Each subclass is one label format.

    Args:
        folder: The dataset's folder. The images go into its ``images`` subfolder.
        root: The input folder. Each image keeps its path relative to this.
        classes: The class names, in label order.
    """

    def __init__(self, folder: Path, root: Path, classes: Sequence[str]) -> None:
        self.folder = folder
        self.classes = list(classes)
        # A label file is found by its image's stem, so a.jpg and a.png need different stems.
        self.stems = OutputNames(root)

    def write(self, result: Result) -> None:
        """Add one image and its boxes, which are clipped to the image and dropped if empty.

        The image's file is copied. A video frame, or an image in a format that datasets do not
        take, is saved as a JPEG.
        """
        file = Path(result.path or '')
        is_copied = result.frame is None and file.suffix.lower() in IMAGE_SUFFIXES
        stem = self.stems(file, '' if is_copied else file.suffix)
        if result.frame is not None:
            stem = stem / f'{result.frame:06}'
        # Ultralytics finds a label by replacing the last `images` in its image's path.
        folders = [f'{part}_' if part == 'images' else part for part in stem.parts[:-1]]
        name = stem.name + (file.suffix if is_copied else '.jpg')
        image = self.folder.joinpath('images', *folders, name)
        if is_copied:
            with atomic_write(image) as partial:
                shutil.copyfile(file, partial)
        else:
            save_picture(Image.fromarray(result.image), image)
        height, width = result.image.shape[:2]
        size = np.array([width, height])
        boxes = result.boxes.astype(float).clip(0, np.tile(size, 2))
        boxes[:, 2:] -= boxes[:, :2]
        kept = (boxes[:, 2:] > 0).all(axis=1)
        self._add_labels(image, size, boxes[kept], result.labels[kept].tolist())

    @abstractmethod
    def _add_labels(
        self, image: Path, size: np.ndarray, boxes: np.ndarray, labels: list[int]
    ) -> None:
        """Record the labels of an image that has been saved into the dataset.

        ``size`` is the image's width and height. Each box is left, top, width and height.
        """

    @abstractmethod
    def close(self) -> None:
        """Write the file that describes the whole dataset."""

    def _write_file(self, name: str | Path, text: str) -> None:
        """Write a text file atomically, at a path relative to the dataset's folder."""
        with atomic_write(self.folder / name) as partial:
            partial.write_text(text, 'utf-8')


class YoloWriter(LabelWriter):
    """Writes a text file of normalised, centred boxes for each image, and ``data.yaml``."""

    def _add_labels(
        self, image: Path, size: np.ndarray, boxes: np.ndarray, labels: list[int]
    ) -> None:
        boxes[:, :2] += boxes[:, 2:] / 2
        rows = zip(labels, (boxes / np.tile(size, 2)).round(6).tolist(), strict=True)
        name = image.relative_to(self.folder / 'images').with_suffix('.txt')
        lines = []
        for label, box in rows:
            coordinates = ' '.join(f'{value:.6f}' for value in box)
            lines.append(f'{label} {coordinates}\n')
        self._write_file('labels' / name, ''.join(lines))

    def close(self) -> None:
        # Ultralytics requires a `val` entry. If it repeats `train`, `lct-mm new` treats the
        # dataset as having no validation split.
        content = dict(train='images', val='images', names=dict(enumerate(self.classes)))
        self._write_file('data.yaml', yaml.safe_dump(content, allow_unicode=True))


class CocoWriter(LabelWriter):
    """Collects all labels, and writes them as one COCO ``annotations.json`` when closed."""

    def __init__(self, folder: Path, root: Path, classes: Sequence[str]) -> None:
        super().__init__(folder, root, classes)
        self.images: list[dict[str, Any]] = []
        self.annotations: list[dict[str, Any]] = []

    def _add_labels(
        self, image: Path, size: np.ndarray, boxes: np.ndarray, labels: list[int]
    ) -> None:
        name = image.relative_to(self.folder / 'images')
        width, height = size.tolist()
        image_id = len(self.images) + 1
        self.images.append(dict(id=image_id, file_name=name.as_posix(), width=width, height=height))
        for label, box in zip(labels, boxes.round(2).tolist(), strict=True):
            ids = dict(id=len(self.annotations) + 1, image_id=image_id, category_id=label + 1)
            self.annotations.append(dict(ids, bbox=box, area=round(box[2] * box[3], 2), iscrowd=0))

    def close(self) -> None:
        categories = [dict(id=number, name=name) for number, name in enumerate(self.classes, 1)]
        content = dict(images=self.images, annotations=self.annotations, categories=categories)
        self._write_file('annotations.json', json.dumps(content))


LABEL_WRITERS: dict[str, type[LabelWriter]] = {'coco': CocoWriter, 'yolo': YoloWriter}
