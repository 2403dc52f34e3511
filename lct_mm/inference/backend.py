"""The interface through which a predictor runs a model, and its PyTorch implementation."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, Protocol

import numpy as np
import torch
from mmengine.registry import DATASETS

from ..checkpoints.metadata import dataset_meta
from ..common.devices import check_device, default_device, full_fp32
from ..common.errors import InputError, library_errors
from ..configuration.dummy_data import input_channels
from ..datasets.image_reader import ImageReader
from ..engine.acceleration import set_inference_precision
from ..engine.ssd_decoding import raise_score_threshold
from ..tasks.base import Task
from .drawing import Colour, make_palette
from .handlers import PREDICTION_HANDLERS
from .loading import TrainedModel
from .optimize import optimize_for_inference
from .pipeline import ImagePipeline
from .results import RESULT_TYPES

#: The input pixels of a default batch on a CPU. A larger batch would not fit the CPU's cache.
CPU_BATCH_PIXELS = 2**18
#: The input pixels of a default batch on any other device.
GPU_BATCH_PIXELS = 2**22
#: The most images in a default batch.
MAX_BATCH_SIZE = 16


class Backend(Protocol):
    """Runs a model on decoded images, whether in PyTorch or from an exported file."""

    task: Task
    classes: list[str]
    palette: list[Colour]
    reader: ImageReader
    #: The number of channels of the model's input.
    channels: int
    #: The batch size to use if the user gives none.
    batch_size: int

    def prepare(self, pixels: np.ndarray) -> Any:
        """Return the input that :meth:`run` needs for one BGR or grey image.

        Several threads may call this at once.
        """

    def run(self, batch: Sequence[Any]) -> list[dict[str, Any]]:
        """Return each prepared image's ``Result`` arrays, in the original image's coordinates."""


class TorchBackend:
    """Runs a trained model in PyTorch, after optimising it for inference.

    Args:
        trained: The model's config and checkpoint.
        device: The device to run on. By default a GPU, if there is one.
        score_thr: The caller's promise to use no detection that scores this or less. An SSD head
            then skips those detections, which is faster.
        precision: ``'fp32'``, ``'fp16'`` or ``'bf16'``.
    """

    def __init__(
        self,
        trained: TrainedModel,
        device: str | None = None,
        score_thr: float = 0,
        precision: str = 'fp32',
    ) -> None:
        self.task = trained.task
        self.handler = PREDICTION_HANDLERS[self.task]
        self.precision = precision
        self.device = check_device(device or default_device())
        self.damage_errors = trained.damage_errors
        self.model = optimize_for_inference(trained.build()).to(self.device)
        set_inference_precision(self.model, precision)
        raise_score_threshold(self.model, score_thr)
        self.pipeline = ImagePipeline(trained.cfg)
        self.reader = self.pipeline.reader
        self.channels = input_channels(self.model)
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
        batch_pixels = CPU_BATCH_PIXELS if self.device.type == 'cpu' else GPU_BATCH_PIXELS
        self.batch_size = min(max(batch_pixels // (height * width), 1), MAX_BATCH_SIZE)

    def prepare(self, pixels: np.ndarray) -> Any:
        """Run the test pipeline. Return the input tensor, its data sample and the image's size."""
        image_size = pixels.shape[0], pixels.shape[1]
        data = self.pipeline(pixels)
        (inputs,) = data['inputs']
        (sample,) = data['data_samples']
        self.handler.limit_output_size(sample, image_size, inputs[0].numel(), len(self.classes))
        return inputs, sample, image_size

    @torch.no_grad()
    def run(self, batch: Sequence[Any]) -> list[dict[str, Any]]:
        """Return each prepared image's ``Result`` arrays, in the original image's coordinates."""
        predictions = []
        # Only inputs of equal shape run together, because padding would change an image's result.
        for _, same_shape in groupby(batch, lambda prepared: prepared[0].shape):
            inputs, samples, image_sizes = map(list, zip(*same_shape, strict=True))
            with self.damage_errors(), full_fp32(self.device.type):
                predicted = self.model.test_step(dict(inputs=inputs, data_samples=samples))
            for sample, image_size in zip(predicted, image_sizes, strict=True):
                arrays = RESULT_TYPES[self.task].prediction_arrays(sample)
                predictions.append(self.handler.resize_to_image(arrays, image_size))
        return predictions
