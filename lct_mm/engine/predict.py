"""Runs a trained model on image files."""

import copy
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.registry import DATASETS, VISUALIZERS

from ..datasets.images import IMAGE_SUFFIXES, images_under, read_image
from ..errors import InputError, blame
from ..files import written_whole
from ..models.weights import load_model, read_checkpoint
from .deploy import deploy
from .fit import model_of
from .images import ImagePipeline
from .outputs import DEFAULT_SCORE_THR, common_folder, draw, save_mask
from .tasks import task_of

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
    """A config's model with a checkpoint's weights and class names."""

    def __init__(
        self,
        cfg: Config,
        checkpoint: str | Path,
        device: str | None = None,
        score_thr: float = DEFAULT_SCORE_THR,
    ) -> None:
        self.task = task_of(cfg)
        self.score_thr = score_thr
        content = read_checkpoint(checkpoint)
        self.model: Any = model_of(cfg)
        self.pipeline = ImagePipeline(cfg)
        meta = content.get('meta', {}).get('dataset_meta')
        with blame("The config's test set cannot be built", 'Correct it there.'):
            meta = meta or DATASETS.build({**self.pipeline.dataset, 'lazy_init': True}).metainfo
        load_model(self.model, content, checkpoint)
        deploy(self.model)
        with blame(f'The device {device} cannot be used', 'Choose another --device, such as cpu.'):
            self.model.to(torch.device(device or get_device()))
        if not meta.get('classes'):
            raise InputError(
                f'{checkpoint} names no classes. Give them as the metainfo of the test dataset.'
            )
        self.classes = list(meta['classes'])
        self.visualizer = VISUALIZERS.build(dict(type=cfg.visualizer.type, name='predict'))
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
            with written_whole(out_dir / RESULTS) as partial:
                partial.write_text(json.dumps(content, indent=1))

    @torch.no_grad()
    def _predict(self, path: Path, out_dir: Path, name: Path) -> dict[str, Any]:
        try:
            image = read_image(path)
        except InputError as error:
            return {'path': str(path), 'error': str(error)}
        height, width = image.shape[:2]
        sample = self.model.test_step(self.pipeline(image, path))[0]
        picture, mask = PICTURES / name, MASKS / name.with_name(f'{name.name}.png')
        draw(self.task, self.visualizer, image, sample, out_dir / picture, self.score_thr)
        record = dict(path=str(path), picture=picture.as_posix(), width=width, height=height)
        if self.task.mask:
            palette = self.visualizer.dataset_meta['palette']
            save_mask(self.task.mask(sample), palette, out_dir / mask)
            record['mask'] = mask.as_posix()
        return record | self.task.describe(sample, self.classes, self.score_thr)


def _absolute(path: Path) -> Path:
    """Without ``..``, but under a link's own name."""
    return path.parent.resolve() / path.name
