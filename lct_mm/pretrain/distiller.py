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
from .teachers import TeacherOutputs, Teachers, logit_maps

#: The softmax temperature in the KL divergence of the class probabilities.
TEMPERATURE = 2.0
#: The weight of the squared error of an image's logits, relative to that divergence.
LOGITS_WEIGHT = 0.3
#: The weight of the squared error of the logits at each position of the last map.
MAPS_WEIGHT = 0.15
#: The weight of the squared error of the features.
FEATURES_WEIGHT = 8.0


class Student(nn.Module):
    """A classifier, with linear layers that predict the feature teacher's outputs from its maps.

    Only the classifier is kept afterwards.
    """

    def __init__(self, classifier: Any, feature_channels: int) -> None:
        super().__init__()
        self.classifier = classifier
        map_channels = classifier.neck.widen.out_channels, *classifier.backbone.out_channels
        self.adapters = nn.ModuleList(
            build_adapter(channels, feature_channels) for channels in map_channels
        )

    def forward(self, pixels: Tensor, targets: TeacherOutputs) -> dict[str, Tensor]:
        """Return the four weighted losses and the ``agreement``, each with one value an image.

        ``agreement`` is 100 where the student's top class is the teachers', and otherwise 0.
        """
        model = self.classifier
        third_stage, last_stage = model.backbone(normalize(model, pixels))
        widened = model.neck.widen(last_stage)
        maps = logit_maps(widened, model.head.fc)
        logits = maps.mean(1)
        features = (widened.mean((2, 3), keepdim=True), third_stage, last_stage)
        student_log_probs = F.log_softmax(logits / TEMPERATURE, -1)
        teacher_log_probs = F.log_softmax(targets.logits / TEMPERATURE, -1)
        divergence = F.kl_div(
            student_log_probs, teacher_log_probs, reduction='none', log_target=True
        ).sum(-1)
        errors = [
            feature_errors(adapter, x, target)
            for adapter, x, target in zip(self.adapters, features, targets.features, strict=True)
        ]
        return dict(
            loss_classes=TEMPERATURE**2 * divergence,
            loss_logits=LOGITS_WEIGHT * (logits - targets.logits).var(-1),
            loss_maps=MAPS_WEIGHT * (maps - targets.logit_maps).var(1, correction=0).mean(-1),
            loss_features=FEATURES_WEIGHT * torch.stack(errors).mean(0),
            agreement=100.0 * (logits.argmax(-1) == targets.logits.argmax(-1)),
        )


class Distiller(BaseModel):
    """Trains classifiers on unlabelled photos. The teachers run once a batch, for all of them.

    Args:
        classifiers: The students by name. With several, each logged value starts with the name.
        teachers: The frozen models that give the targets.
        compile: Run the teachers and the students under ``torch.compile`` while training.
    """

    def __init__(self, classifiers: Mapping[str, Any], teachers: Teachers, compile: bool) -> None:
        super().__init__(Augmentation())
        self.prefixes = [f'{name}.' for name in classifiers] if len(classifiers) > 1 else ['']
        self.students: Any = nn.ModuleList(
            Student(classifier, teachers.feature_channels) for classifier in classifiers.values()
        )
        # The tuple keeps the teachers out of the state dict and the optimiser.
        self.unregistered_teachers = (teachers,)
        self.call_in_training = torch.compile(_call, dynamic=False) if compile else _call
        self.to(memory_format=torch.channels_last)

    @property
    def teachers(self) -> Teachers:
        return self.unregistered_teachers[0]

    def init_weights(self) -> None:
        """Do nothing, so that the Runner keeps the students' transplanted or loaded weights."""

    def forward(self, pixels: Tensor, mode: str) -> Any:
        """Return the students' losses and agreements on a batch.

        In ``'loss'`` mode they are one dict of tensors. Otherwise they are one dict for each image.
        """
        call = self.call_in_training if self.training else _call
        with bf16_if_native(pixels.device):
            with torch.no_grad():
                targets = call(self.teachers, pixels)
            scores = {
                prefix + name: values
                for prefix, student in zip(self.prefixes, self.students, strict=True)
                for name, values in call(student, pixels, targets).items()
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
        return {name: sum(result[name] for result in results) / len(results) for name in results[0]}


def normalize(classifier: Any, pixels: Tensor) -> Tensor:
    """Normalise RGB images of 0 to 255 with the mean and deviation that a classifier expects."""
    return (pixels - classifier.data_preprocessor.mean) / classifier.data_preprocessor.std


def _call(network: nn.Module, *inputs: Any) -> Any:
    """Call a network. As a plain function, this can be compiled without wrapping the modules."""
    return network(*inputs)
