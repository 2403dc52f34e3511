"""Translates a config's test pipeline into the preprocessing that an exported file states."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..checkpoints.metadata import normalization
from ..configuration.dummy_data import input_channels
from ..inference.pipeline import ImagePipeline
from ..tasks.base import Size, Task
from .handlers import EXPORT_HANDLERS, Step
from .preprocessing import Preprocessing


def describe_pipeline(pipeline: ImagePipeline, model: Any, task: Task, size: Size) -> Preprocessing:
    """Return the preprocessing that comes closest to a test pipeline, for a fixed input size.

    Args:
        pipeline: The config's test pipeline.
        model: The built model, whose data preprocessor may pad the image.
        task: The model's task.
        size: The height and width of the exported file's input.
    """
    resize = _find_step(pipeline, 'Resize')
    crop = _find_step(pipeline, 'CenterCrop')
    mode = EXPORT_HANDLERS[task].resize_mode(resize, crop, _find_step(pipeline, 'Pad'), size)
    max_sides = [max(size), max(size)]
    # The pipeline's own limits apply only if the file has the size that the pipeline gives.
    if (
        mode.name == 'pad'
        and np.size(resize.get('scale', ())) == 2
        and size == pipeline.input_size(model)
    ):
        max_sides = sorted(resize['scale'])
    # A crop without a resize step does its own resizing, as EfficientNetCenterCrop does.
    resizing_step = resize or crop
    default_interpolation = 'bicubic' if mode.name == 'crop' and not resize else 'bilinear'
    return Preprocessing(
        height=size[0],
        width=size[1],
        mode=mode.name,
        interpolation=resizing_step.get('interpolation', default_interpolation),
        library=resizing_step.get('backend') or 'cv2',
        crop_fraction=mode.crop_fraction,
        pad_value=_pad_value(mode.pad, model),
        max_sides=max_sides,
    )


def _find_step(pipeline: ImagePipeline, word: str) -> Step:
    """Return the config of a step whose type contains ``word``, or ``{}`` if there is none."""
    steps = {str(step['type']): step for step in pipeline.dataset.get('pipeline', [])}
    return next((step for name, step in steps.items() if word in name), {})


def _pad_value(pad: Step, model: Any) -> list[float]:
    """Return the colour of the padding, as RGB pixel values before normalisation.

    A pipeline's ``pad`` step states pixel values. Without that step, the model's data preprocessor
    pads after normalising, so its value is converted back.
    """
    ones = np.ones(input_channels(model))
    norm = normalization(model)
    if 'pad_val' in pad or 'size' in pad or 'size_divisor' in pad or 'pad_to_square' in pad:
        value = pad.get('pad_val', 0)
        if isinstance(value, Mapping):
            value = value.get('img', 0)
        return (ones * value)[::-1].tolist()
    normalized = getattr(model.data_preprocessor, 'pad_value', 0)
    pixel = ones * normalized * (norm['std'] or 1) + (norm['mean'] or 0)
    return pixel.tolist() if norm['rgb'] else pixel[::-1].tolist()
