"""Runs a trained model on image files."""

import copy
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.registry import DATASETS, VISUALIZERS

from ..checkpoints.metadata import dataset_meta
from ..datasets.images import IMAGE_SUFFIXES, images_under, read_image
from ..defaults import DEFAULT_SCORE_THR
from ..devices import check_device
from ..errors import InputError, library_errors
from ..files import atomic_write
from ..tasks import SEGMENTATION
from ..tasks.segmentation import predicted_mask
from .loading import TrainedModel
from .optimize import optimize_for_inference
from .outputs import common_folder, draw, save_mask
from .pipeline import ImagePipeline

RESULTS, PICTURES, MASKS = 'predictions.json', 'pictures', 'masks'
FORMAT_VERSION = 1


def find_images(inputs: Sequence[Path], out_dir: Path) -> list[Path]:
    """The files named and the images under the folders named, less our own pictures."""
    found: list[Path] = []
    for path in inputs:
        if path.is_dir():
            found += images_under(path)
        elif path.exists():
            found.append(path)
        else:
            raise InputError(f'There is no file or folder {path}. Check the path.')
    ours = {(out_dir / name).resolve() for name in (PICTURES, MASKS)}
    images = [_absolute(each) for each in found if ours.isdisjoint(each.resolve().parents)]
    if not images:
        raise InputError(
            f'Found no image ({", ".join(IMAGE_SUFFIXES)}) but earlier results, if any. '
            'Check the paths and --out-dir.'
        )
    return list(dict.fromkeys(images))


class Predictor:
    """A trained model with its preprocessing and class names."""

    def __init__(
        self, trained: TrainedModel, device: str | None = None, score_thr: float = DEFAULT_SCORE_THR
    ) -> None:
        self.task, self.score_thr = trained.task, score_thr
        self.model = optimize_for_inference(trained.build())
        self.pipeline = ImagePipeline(trained.cfg)
        self.model.to(check_device(device or get_device()))
        meta = dataset_meta(trained.checkpoint)
        if not meta and 'type' in self.pipeline.dataset:
            with library_errors("The config's test set cannot be built", 'Correct it there.'):
                meta = DATASETS.build({**self.pipeline.dataset, 'lazy_init': True}).metainfo
        if not meta.get('classes'):
            raise InputError(
                f'{trained.source} names no classes. Give them as the metainfo of the test dataset.'
            )
        self.classes = list(meta['classes'])
        # Built through the registry, a visualiser would be shared by all of the same name.
        kind = VISUALIZERS.get(f'{self.task.library}.{self.task.visualizer}')
        self.visualizer = kind(name='predict')
        self.visualizer.dataset_meta = copy.deepcopy(meta)

    def run(self, images: Sequence[Path], out_dir: Path) -> Iterator[dict[str, Any]]:
        """Yield each image's record as its picture is saved. The JSON is written at the end.

        An unreadable image's record has an ``'error'`` in place of results.
        """
        root = common_folder(images)
        out_dir.mkdir(parents=True, exist_ok=True)
        records = []
        try:
            for image in images:
                name = image.relative_to(root)
                if name.suffix.lower() not in IMAGE_SUFFIXES:
                    name = name.with_name(f'{name.name}.jpg')
                records.append(self._predict(image, out_dir, name))
                yield records[-1]
        finally:  # an interrupted run keeps what it has
            content = dict(format_version=FORMAT_VERSION, classes=self.classes, images=records)
            with atomic_write(out_dir / RESULTS) as partial:
                partial.write_text(json.dumps(content, indent=1))

    @torch.no_grad()
    def _predict(self, path: Path, out_dir: Path, name: Path) -> dict[str, Any]:
        try:
            image = read_image(path)
            pixels = image if self.pipeline.color_type == 'color' else self.pipeline.read(path)
        except InputError as error:
            return {'path': str(path), 'error': str(error)}
        height, width = image.shape[:2]
        sample = self.model.test_step(self.pipeline(pixels, path))[0]
        picture, mask = PICTURES / name, MASKS / name.with_name(f'{name.name}.png')
        draw(self.task, self.visualizer, image, sample, out_dir / picture, self.score_thr)
        record = dict(path=str(path), picture=picture.as_posix(), width=width, height=height)
        if self.task is SEGMENTATION:
            palette = self.visualizer.dataset_meta['palette']
            save_mask(predicted_mask(sample), palette, out_dir / mask)
            record['mask'] = mask.as_posix()
        return record | self.task.to_json(sample, self.classes, self.score_thr)


def _absolute(path: Path) -> Path:
    """Without ``..``, but under a link's own name."""
    return path.parent.resolve() / path.name
