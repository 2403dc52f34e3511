"""The classifier that is pretrained: finding its config, building it, and saving its weights."""

import copy
import math
from pathlib import Path
from typing import Any

from mmengine import Config

from ..checkpoints import metadata
from ..common.backbone_names import SIZES
from ..common.errors import InputError
from ..configuration.building import build_inference_model
from ..configuration.portable_weights import save_weights
from ..configuration.reading import CONFIG_SUFFIXES, read_config
from .options import PretrainOptions
from .teachers import NUM_CLASSES

MIN_CHANNELS = 8
#: This is half the rate of the shipped configs. A student that had never seen drop path would
#: break when it is fine-tuned with their rate.
DROP_PATH_RATE = 0.05


def read_student_config(arch: str | Path) -> Config:
    """Return the ImageNet config of a size such as ``'base'``, or read the config file ``arch``."""
    size = str(arch).removeprefix('lct_')
    if size in SIZES:
        return read_config(f'lct_{size}_imagenet')
    if Path(arch).suffix not in CONFIG_SUFFIXES:
        raise InputError(
            f'{arch} is not a size of LcT. Give {", ".join(SIZES)}, or the .py config of a '
            'classifier with an arch of your own.'
        )
    return read_config(arch)


def build_student(cfg: Config, options: PretrainOptions) -> Any:
    """Build a config's classifier, set up for pretraining.

    Its backbone returns the last two stages, and has the options' frozen stages.

    Raises:
        InputError: If the classifier lacks the structure that the transplant needs.
    """
    found = _structural_properties(build_inference_model(cfg))
    required = _structural_properties(build_inference_model(read_student_config('tiny')))
    for name, wanted in required.items():
        if found.get(name) != wanted:
            raise InputError(
                f'Pretraining needs {name} {wanted}, and {cfg.filename} has {found.get(name)}. '
                'Inherit from lct_tiny_imagenet, and change only arch and the channels after it.'
            )
    cfg = copy.deepcopy(cfg)
    cfg.model.backbone.update(
        out_indices=(2, 3), frozen_stages=options.frozen_stages, drop_path_rate=DROP_PATH_RATE
    )
    student: Any = build_inference_model(cfg)
    arch = student.backbone.arch
    if min(*arch.stem_channels, *arch.channels) < MIN_CHANNELS:
        raise InputError(f'A transplant needs {MIN_CHANNELS} channels or more. Widen the arch.')
    _shrink_windows(student.backbone, options.image_size)
    return student


def save_student(student: Any, cfg: Config, path: Path) -> None:
    """Write the student's weights, with ImageNet's class names."""
    from mmpretrain.datasets.categories import IMAGENET_CATEGORIES

    save_weights(student, cfg, dict(classes=IMAGENET_CATEGORIES[:NUM_CLASSES]), path)


def _shrink_windows(backbone: Any, image_size: int) -> None:
    """Shrink each attention window to the nearest size that divides its feature map, if any.

    A window stays over half its size. This avoids slow padding, and no weight depends on the size.
    """
    for stage, stride in zip(backbone.stages, backbone.strides, strict=True):
        side = math.ceil(image_size / stride)
        for windows in (block.attn.grouping for block in stage.blocks):
            candidates = range(windows.size, windows.size // 2, -1)
            windows.size = next((size for size in candidates if side % size == 0), windows.size)


def _structural_properties(model: Any) -> dict[str, Any]:
    """Return the properties of a classifier that must equal LcT-Tiny's for a transplant to work."""
    parts = {name: getattr(model, name, None) for name in ('backbone', 'neck', 'head')}
    found: dict[str, Any] = {name: type(part).__name__ for name, part in parts.items()}
    if found['backbone'] != 'LcT':
        return found
    backbone = model.backbone
    fixed = ('output_stride', 'ffn', 'ffn_dilation', 'activation', 'norm')
    return dict(
        found,
        **{name: backbone.settings[name] for name in fixed},
        local_norm=type(backbone.stages[0].local.norm).__name__,
        in_channels=backbone.in_channels,
        stages=len(backbone.stages),
        num_classes=getattr(parts['head'], 'num_classes', None),
        normalization=metadata.normalization(model),
    )
