"""Writes detections as a dataset, for a labelling tool or for ``new``."""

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

DATASET = 'dataset'


class LabelWriter(ABC):
    """Puts each image under ``folder/images``, by its path from ``root``."""

    def __init__(self, folder: Path, root: Path, classes: Sequence[str]) -> None:
        self.folder, self.classes = folder, list(classes)
        self.stems = OutputNames(root)  # labels are found by the stem, which a.jpg and a.png share

    def write(self, result: Result) -> None:
        file = Path(result.path or '')
        is_copied = result.frame is None and file.suffix.lower() in IMAGE_SUFFIXES
        stem = self.stems(file, '' if is_copied else file.suffix)
        stem = stem if result.frame is None else stem / f'{result.frame:06}'
        # Ultralytics finds a label by replacing the last `images` in its image's path.
        folders = [f'{part}_' if part == 'images' else part for part in stem.parts[:-1]]
        name = stem.name + (file.suffix if is_copied else '.jpg')
        image = self.folder.joinpath('images', *folders, name)
        if is_copied:
            with atomic_write(image) as partial:
                shutil.copyfile(file, partial)
        else:
            save_picture(Image.fromarray(result.image), image)
        size = np.array(result.image.shape[1::-1])
        boxes = result.boxes.astype(float).clip(0, np.tile(size, 2))
        boxes[:, 2:] -= boxes[:, :2]
        kept = (boxes[:, 2:] > 0).all(axis=1)
        self._add(image, size, boxes[kept], result.labels[kept].tolist())

    @abstractmethod
    def _add(self, image: Path, size: np.ndarray, boxes: np.ndarray, labels: list[int]) -> None:
        """``size`` is width and height, and a box its left, top, width and height."""

    @abstractmethod
    def close(self) -> None: ...

    def _save(self, name: str | Path, text: str) -> None:
        with atomic_write(self.folder / name) as partial:
            partial.write_text(text, 'utf-8')


class YoloWriter(LabelWriter):
    def _add(self, image: Path, size: np.ndarray, boxes: np.ndarray, labels: list[int]) -> None:
        boxes[:, :2] += boxes[:, 2:] / 2
        rows = zip(labels, (boxes / np.tile(size, 2)).round(6).tolist(), strict=True)
        name = image.relative_to(self.folder / 'images').with_suffix('.txt')
        lines = (f'{label} {" ".join(f"{each:.6f}" for each in box)}\n' for label, box in rows)
        self._save('labels' / name, ''.join(lines))

    def close(self) -> None:
        # Ultralytics demands a `val`. `new` takes one that repeats `train` for none.
        content = dict(train='images', val='images', names=dict(enumerate(self.classes)))
        self._save('data.yaml', yaml.safe_dump(content, allow_unicode=True))


class CocoWriter(LabelWriter):
    def __init__(self, folder: Path, root: Path, classes: Sequence[str]) -> None:
        super().__init__(folder, root, classes)
        self.images: list[dict[str, Any]] = []
        self.annotations: list[dict[str, Any]] = []

    def _add(self, image: Path, size: np.ndarray, boxes: np.ndarray, labels: list[int]) -> None:
        name, (width, height) = image.relative_to(self.folder / 'images'), size.tolist()
        number = len(self.images) + 1
        self.images.append(dict(id=number, file_name=name.as_posix(), width=width, height=height))
        for label, box in zip(labels, boxes.round(2).tolist(), strict=True):
            ids = dict(id=len(self.annotations) + 1, image_id=number, category_id=label + 1)
            self.annotations.append(dict(ids, bbox=box, area=round(box[2] * box[3], 2), iscrowd=0))

    def close(self) -> None:
        categories = [dict(id=number, name=name) for number, name in enumerate(self.classes, 1)]
        content = dict(images=self.images, annotations=self.annotations, categories=categories)
        self._save('annotations.json', json.dumps(content))


LABEL_WRITERS: dict[str, type[LabelWriter]] = {'coco': CocoWriter, 'yolo': YoloWriter}
