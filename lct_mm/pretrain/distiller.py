"""The model that the Runner trains: students, and their losses against frozen teachers."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.evaluator import BaseMetric
from mmengine.model import BaseModel
from torch import Tensor, nn

from ..common.devices import bf16_if_native
from ..teaching.feature_loss import build_adapter, feature_errors
from .augmentation import Augmentation
from .teachers import Outputs, Teachers, logit_maps

TEMPERATURE = 2.0
#: The weights of the squared errors, beside the divergence of the class probabilities.
LOGITS_WEIGHT, MAPS_WEIGHT, FEATURES_WEIGHT = 0.3, 0.15, 8.0


class Student(nn.Module):
    """A classifier, with linear layers that predict the feature teacher's outputs from its maps.

    Only the classifier is kept afterwards.
    """

    def __init__(self, classifier: Any, feature_channels: int) -> None:
        super().__init__()
        self.classifier = classifier
        own = classifier.neck.widen.out_channels, *classifier.backbone.out_channels
        self.adapters = nn.ModuleList(build_adapter(each, feature_channels) for each in own)

    def forward(self, pixels: Tensor, wanted: Outputs) -> dict[str, Tensor]:
        """Each image's losses, and whether its top class is the teachers'."""
        model = self.classifier
        third, last = model.backbone(normalize(model, pixels))
        wide = model.neck.widen(last)
        maps = logit_maps(wide, model.head.fc)
        logits, own = maps.mean(1), (wide.mean((2, 3), keepdim=True), third, last)
        ours, theirs = (F.log_softmax(each / TEMPERATURE, -1) for each in (logits, wanted.logits))
        divergence = F.kl_div(ours, theirs, reduction='none', log_target=True).sum(-1)
        errors = [
            feature_errors(adapter, x, target)
            for adapter, x, target in zip(self.adapters, own, wanted.features, strict=True)
        ]
        return dict(
            loss_classes=TEMPERATURE**2 * divergence,
            loss_logits=LOGITS_WEIGHT * (logits - wanted.logits).var(-1),
            loss_maps=MAPS_WEIGHT * (maps - wanted.logit_maps).var(1, correction=0).mean(-1),
            loss_features=FEATURES_WEIGHT * torch.stack(errors).mean(0),
            agreement=100.0 * (logits.argmax(-1) == wanted.logits.argmax(-1)),
        )


class Distiller(BaseModel):
    """Trains classifiers on photos alone. They share the teachers' work on each batch."""

    def __init__(self, classifiers: Mapping[str, Any], teachers: Teachers, compile: bool) -> None:
        super().__init__(Augmentation())
        self.prefixes = [f'{name}.' for name in classifiers] if len(classifiers) > 1 else ['']
        self.students: Any = nn.ModuleList(
            Student(each, teachers.feature_channels) for each in classifiers.values()
        )
        self.frozen = (teachers,)  # a tuple keeps them out of the state dict and the optimiser
        self.call_in_training = torch.compile(_call, dynamic=False) if compile else _call
        self.to(memory_format=torch.channels_last)

    @property
    def teachers(self) -> Teachers:
        return self.frozen[0]

    def init_weights(self) -> None:
        """Keep the students' weights."""

    def forward(self, pixels: Tensor, mode: str) -> Any:
        call = self.call_in_training if self.training else _call
        with bf16_if_native(pixels.device):
            with torch.no_grad():
                wanted = call(self.teachers, pixels)
            scores = {
                prefix + name: each
                for prefix, student in zip(self.prefixes, self.students, strict=True)
                for name, each in call(student, pixels, wanted).items()
            }
        if mode == 'loss':
            return scores
        rows = torch.stack(list(scores.values()), dim=1).tolist()
        return [dict(zip(scores, row, strict=True)) for row in rows]


class MeanScores(BaseMetric):
    """Averages what :class:`Distiller` reports for each held-out photo."""

    default_prefix = 'held_out'

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        self.results.extend(data_samples)

    def compute_metrics(self, results: list[dict]) -> dict[str, float]:
        return {name: sum(each[name] for each in results) / len(results) for name in results[0]}


def normalize(classifier: Any, pixels: Tensor) -> Tensor:
    """RGB images of 0 to 255, as one of our classifiers takes them."""
    return (pixels - classifier.data_preprocessor.mean) / classifier.data_preprocessor.std


def _call(network: nn.Module, *inputs: Any) -> Any:
    return network(*inputs)
