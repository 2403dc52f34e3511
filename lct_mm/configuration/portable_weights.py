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
    """Write a model's weights and spec, with matrices in fp16 and without the dataset's folder.

    Args:
        model: The trained model.
        cfg: The config whose model, test pipeline and test set the file records.
        classes: A dict with the ``classes``, and their ``palette`` if they have one.
        path: The ``.safetensors`` or ``.pth`` file to write.
    """
    spec = to_spec(cfg)
    if spec and spec['test_set']:
        del spec['test_set']['dataset']['data_root']
    meta = {metadata.KEY: dict(metadata.describe_model(model), spec=spec), 'dataset_meta': classes}
    # Vectors stay in fp32, because BatchNorm's variances come close to the largest number of fp16.
    state = {
        name: tensor.half() if tensor.dim() > 1 else tensor
        for name, tensor in model.state_dict().items()
    }
    write_checkpoint(dict(state_dict=state, meta=meta), path)
