"""What runs a model for a predictor: the interface, and PyTorch."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, Protocol

import cv2
import numpy as np
import torch
from mmengine.registry import DATASETS

from ..checkpoints.metadata import dataset_meta
from ..common.devices import check_device, default_device, full_fp32
from ..common.errors import InputError, library_errors
from ..configuration.dummy_data import input_channels
from ..datasets.image_reader import ImageReader
from ..engine.acceleration import set_inference_precision
from ..engine.ssd_decoding import raise_threshold
from ..tasks import SEGMENTATION
from ..tasks.base import Task
from .drawing import Colour, make_palette
from .loading import TrainedModel
from .optimize import optimize_for_inference
from .pipeline import ImagePipeline
from .results import RESULT_TYPES

#: The default batch holds this many pixels. On a CPU, a larger one falls out of the cache.
BATCH_PIXELS = {'cpu': 2**18}
GPU_BATCH_PIXELS, MAX_BATCH = 2**22, 16
#: mmseg enlarges every class's logits to the photo. Past this many, the labels are enlarged.
MAX_LOGITS = 2**25


class Backend(Protocol):
    task: Task
    classes: list[str]
    palette: list[Colour]
    reader: ImageReader
    #: The number of bands that the model takes.
    channels: int
    #: The number of images that it runs best.
    batch_size: int

    def prepare(self, pixels: np.ndarray) -> Any:
        """One BGR or grey image, made ready for :meth:`run`. Several threads may call it."""

    def run(self, batch: Sequence[Any]) -> list[dict[str, Any]]:
        """For each image, the arrays of the task's result, in the image's own pixels."""


class TorchBackend:
    """``score_thr`` promises that no detection at or under it will be used."""

    def __init__(
        self,
        trained: TrainedModel,
        device: str | None = None,
        score_thr: float = 0,
        precision: str = 'fp32',
    ) -> None:
        self.task, self.precision = trained.task, precision
        self.device = check_device(device or default_device())
        self.damage_errors = trained.damage_errors
        self.model = optimize_for_inference(trained.build()).to(self.device)
        set_inference_precision(self.model, precision)
        raise_threshold(self.model, score_thr)
        self.pipeline = ImagePipeline(trained.cfg)
        self.reader, self.channels = self.pipeline.reader, input_channels(self.model)
        meta = dataset_meta(trained.checkpoint)
        if not meta and 'type' in self.pipeline.dataset:
            with library_errors("The config's test set cannot be built", 'Correct it there.'):
                meta = DATASETS.build({**self.pipeline.dataset, 'lazy_init': True}).metainfo
        if not meta.get('classes'):
            raise InputError(
                f'{trained.source} names no classes. Give them as the metainfo of the test dataset.'
            )
        self.classes = list(map(str, meta['classes']))
        self.palette = make_palette(len(self.classes), meta.get('palette'))
        height, width = self.pipeline.input_size(self.model)
        fitting = BATCH_PIXELS.get(self.device.type, GPU_BATCH_PIXELS) // (height * width)
        self.batch_size = min(max(fitting, 1), MAX_BATCH)

    def prepare(self, pixels: np.ndarray) -> Any:
        data, size = self.pipeline(pixels), pixels.shape[:2]
        (inputs,), (sample,) = data['inputs'], data['data_samples']
        limit = max(MAX_LOGITS / len(self.classes), inputs[0].numel())
        if self.task is SEGMENTATION and (ratio := limit / (size[0] * size[1])) < 1:
            sample.set_metainfo(dict(ori_shape=tuple(int(n * ratio**0.5) or 1 for n in size)))
        return inputs, sample, size

    @torch.no_grad()
    def run(self, batch: Sequence[Any]) -> list[dict[str, Any]]:
        found = []
        # Padded to a neighbour's size, an image would get other results than alone.
        for _, alike in groupby(batch, lambda each: each[0].shape):
            inputs, samples, sizes = map(list, zip(*alike, strict=True))
            with self.damage_errors(), full_fp32(self.device.type):
                predicted = self.model.test_step(dict(inputs=inputs, data_samples=samples))
            for sample, size in zip(predicted, sizes, strict=True):
                found.append(RESULT_TYPES[self.task].predicted(sample))
                if self.task is SEGMENTATION:
                    found[-1]['mask'] = resize_mask(found[-1]['mask'], size)
        return found


def resize_mask(mask: np.ndarray, size: Sequence[int]) -> np.ndarray:
    how = cv2.INTER_NEAREST_EXACT
    return cv2.resize(mask.astype(np.int32, copy=False), (size[1], size[0]), interpolation=how)
