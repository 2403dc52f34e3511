"""The model that the Runner trains: a student, and its losses against two frozen teachers."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn.bricks import DropPath
from mmengine.evaluator import BaseMetric
from mmengine.model import BaseModel
from torch import Tensor, nn

from .cache import OutputCache
from .precision import half_precision
from .teachers import normalize

TEMPERATURE = 2.0
#: The weights of the two squared errors, beside the divergence of the class probabilities.
LOGITS_WEIGHT, MAPS_WEIGHT = 0.3, 0.075


class Distiller(BaseModel):
    """Trains a classifier on photos alone. Its state dict is the student's.

    The student's logits follow a blend of the teacher's and the donor's. How its logits vary over
    the last map follows the donor's, which gives many more targets for each photo.

    Args:
        student: An ``ImageClassifier`` of ``LcT``, ``LcTPoolingNeck`` and a linear head.
        donor: The MobileNetV2 that was transplanted.
        teacher: Any timm classifier of the same classes.
        teacher_weight: The teacher's part in the blend, from 0 to 1.
        cache: Holds the teacher's logits for the training crops.
    """

    def __init__(
        self, student: Any, donor: Any, teacher: Any, teacher_weight: float, cache: OutputCache
    ) -> None:
        super().__init__()
        self.backbone, self.neck, self.head = student.backbone, student.neck, student.head
        self.frozen = donor, teacher  # a tuple keeps them out of the state dict and the optimiser
        self.teacher_weight, self.cache = teacher_weight, cache
        self.to(memory_format=torch.channels_last)

    def init_weights(self) -> None:
        """Keep the student's weights."""

    def train(self, mode: bool = True) -> 'Distiller':
        """Batch statistics and dropped paths would only add noise to a fit."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d | DropPath):
                module.eval()
        return self

    def forward(self, inputs: Tensor, indices: Tensor, mode: str) -> Any:
        donor, teacher = (model.to(inputs.device) for model in self.frozen)
        x = normalize(donor, inputs)

        def teach(crops: Tensor) -> Tensor:
            return teacher(normalize(teacher, crops)).float()

        with half_precision(x.device):
            ours = _logit_maps(self.neck.widen(self.backbone(x)[-1]), self.head.fc)
            with torch.no_grad():
                donors = _logit_maps(donor.forward_features(x), donor.classifier)
                taught = self.cache.get(indices, inputs, teach) if self.training else teach(inputs)
        logits, target = ours.mean(1), donors.mean(1).lerp(taught, self.teacher_weight)
        given, wanted = (F.log_softmax(each / TEMPERATURE, -1) for each in (logits, target))
        divergence = F.kl_div(given, wanted, reduction='none', log_target=True).sum(-1)
        losses = dict(
            loss_classes=TEMPERATURE**2 * divergence,
            loss_logits=LOGITS_WEIGHT * (logits - target).var(-1),
            loss_maps=MAPS_WEIGHT * (ours - donors).var(1, correction=0).mean(-1),
        )
        if mode == 'loss':
            return losses
        scores = dict(losses, agreement=100.0 * (logits.argmax(-1) == taught.argmax(-1)))
        return [{name: each[i].item() for name, each in scores.items()} for i in range(len(x))]


class MeanScores(BaseMetric):
    """Averages what :class:`Distiller` reports for each held-out photo."""

    default_prefix = 'held_out'

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        self.results.extend(data_samples)

    def compute_metrics(self, results: list[dict]) -> dict[str, float]:
        return {name: sum(each[name] for each in results) / len(results) for name in results[0]}


def _logit_maps(features: Tensor, classifier: nn.Module) -> Tensor:
    """The logits at each position, (batch, positions, classes). Their mean is the image's."""
    return classifier(features.flatten(2).mT).float()
