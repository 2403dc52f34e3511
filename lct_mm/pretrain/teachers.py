"""The public models that the students learn from, loaded through timm from its hub or a folder."""

import math
from typing import Any, NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from ..common.errors import InputError
from ..teaching.feature_loss import standardize
from ..teaching.public_models import ModelWithInput, is_plain_vit, load_public_model, set_patch_grid
from .options import PretrainOptions

NUM_CLASSES = 1000
#: The stride of LcT's third stage. The feature teacher gets one patch for each of its positions.
PATCH_STRIDE = 16


class TeacherOutputs(NamedTuple):
    """The targets that the teachers give for a batch."""

    #: The blend of the donor's and the teacher's logits, (batch, classes).
    logits: Tensor
    #: The donor's logits at each position of its last map, (batch, positions, classes).
    logit_maps: Tensor
    #: The feature teacher's vector for the whole image, and its patches at strides 16 and 32.
    features: tuple[Tensor, ...]


class Teachers(nn.Module):
    """Three frozen models, which take RGB images of 0 to 255.

    The donor keeps the student from forgetting the classes that the photos lack. The teacher
    classifies better than the donor. The feature teacher has no classes, and gives features that
    transfer to other tasks.
    """

    def __init__(self, options: PretrainOptions) -> None:
        super().__init__()
        self.donor = ModelWithInput(load_donor(options.donor))
        self.teacher = ModelWithInput(_load_classifier('teacher', options.teacher))
        self.features = ModelWithInput(_load_vit(options.feature_teacher, options.image_size))
        self.feature_channels: int = self.features.model.num_features
        self.teacher_weight = options.teacher_weight

    def forward(self, pixels: Tensor) -> TeacherOutputs:
        donor, teacher, vit = self.donor.model, self.teacher.model, self.features.model
        maps = logit_maps(donor.forward_features(self.donor(pixels)), donor.classifier)
        logits = maps.mean(1).lerp(teacher(self.teacher(pixels)).float(), self.teacher_weight)
        tokens = vit.forward_features(self.features(pixels)).float()
        image_vector = vit.forward_head(tokens, pre_logits=True)[:, :, None, None]
        patches = tokens[:, vit.num_prefix_tokens :].mT.unflatten(2, vit.patch_embed.grid_size)
        pooled = F.avg_pool2d(patches, 2, ceil_mode=True)
        return TeacherOutputs(
            logits, maps, tuple(map(standardize, (image_vector, patches, pooled)))
        )


def logit_maps(features: Tensor, classifier: nn.Module) -> Tensor:
    """Apply a linear classifier at each position of a map, giving (batch, positions, classes).

    The mean over the positions is the image's logits.
    """
    return classifier(features.flatten(2).mT).float()


def load_donor(name: str) -> Any:
    """Load the donor, and check that it is an ImageNet MobileNetV2 of width 1."""
    model = _load_classifier('donor', name)
    default = PretrainOptions.donor
    if model.pretrained_cfg['architecture'] != default.partition('.')[0]:
        raise InputError(
            f'--donor {name} is not a MobileNetV2 of width 1. Give {default} or a copy.'
        )
    return model


def _load_classifier(option: str, name: str) -> Any:
    """Load the model that the flag ``--option`` names, and check that it has ImageNet's classes."""
    model = load_public_model(name, f'--{option}', getattr(PretrainOptions, option))
    if model.num_classes != NUM_CLASSES:
        raise InputError(
            f"--{option} {name} has {model.num_classes} classes, not ImageNet's {NUM_CLASSES}. "
            'Choose a classifier whose name ends in in1k.'
        )
    return model


def _load_vit(name: str, image_size: int) -> Any:
    """Return the feature teacher, set to see one patch for each position of LcT's third stage."""
    model = load_public_model(name, '--feature-teacher', PretrainOptions.feature_teacher)
    if not is_plain_vit(model):
        raise InputError(
            f'--feature-teacher {name} is not a plain vision transformer. '
            f'Give one such as {PretrainOptions.feature_teacher}.'
        )
    set_patch_grid(model, math.ceil(image_size / PATCH_STRIDE))
    return model
