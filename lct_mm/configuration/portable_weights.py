"""Writes small weight files that describe their own model, such as the shipped ones."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config
from torch import nn

from ..checkpoints import metadata
from ..checkpoints.io import write_checkpoint
from .model_spec import to_spec


def save_weights(model: nn.Module, cfg: Config, classes: Mapping[str, Any], path: Path) -> None:
    """Write the weights with their matrices in fp16, and with no path of this machine.

    Args:
        model: The trained model.
        cfg: The config that the file gives as its model, pipeline and test set.
        classes: The ``classes``, and their ``palette`` if they have one.
        path: A ``.safetensors`` or ``.pth`` file.
    """
    spec = to_spec(cfg)
    if spec and spec['test_set']:
        del spec['test_set']['dataset']['data_root']
    meta = {metadata.KEY: dict(metadata.describe_model(model), spec=spec), 'dataset_meta': classes}
    # Vectors stay in fp32, because BatchNorm's variances come close to the largest number of fp16.
    state = {name: t.half() if t.dim() > 1 else t for name, t in model.state_dict().items()}
    write_checkpoint(dict(state_dict=state, meta=meta), path)
