"""The model that the Runner trains: students, and their losses against one frozen teacher."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.evaluator import BaseMetric
from mmengine.model import BaseModel
from torch import Tensor, nn

from .augmentation import Augmentation
from .precision import half_precision
from .teachers import Teacher

#: The weights of the squared errors, beside the divergence of the class probabilities: that of
#: the logits, and those of the last two maps.
LOGITS_WEIGHT, MAP_WEIGHTS = 4.0, (2.5, 5.0)


class Student(nn.Module):
    """A classifier, with linear layers that predict the teacher's last two maps from its own.

    Only the classifier is kept afterwards. The maps give many more targets for each photo than the
    logits do, and they are what a detector or a segmenter starts from.
    """

    def __init__(self, classifier: Any, teacher_channels: Sequence[int]) -> None:
        super().__init__()
        self.classifier = classifier
        own = classifier.backbone.out_channels[0], classifier.neck.widen.out_channels
        self.adapters = nn.ModuleList(map(_adapter, own, teacher_channels))

    def forward(self, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The logits, and the predictions of the teacher's maps."""
        model = self.classifier
        third, last = model.backbone(normalize(model, pixels))
        wide = model.neck.widen(last)
        maps = [adapter(x) for adapter, x in zip(self.adapters, (third, wide), strict=True)]
        return model.head.fc(wide.mean((2, 3))), maps


class Distiller(BaseModel):
    """Trains classifiers on photos alone. They share the teacher's work on each batch."""

    def __init__(self, classifiers: Mapping[str, Any], teacher: Teacher, compile: bool) -> None:
        super().__init__(Augmentation())
        self.names = list(classifiers)
        self.students = nn.ModuleList(
            Student(each, teacher.channels) for each in classifiers.values()
        )
        self.frozen = (teacher,)  # a tuple keeps it out of the state dict and the optimiser
        self.compiles = compile
        self.to(memory_format=torch.channels_last)

    def init_weights(self) -> None:
        """Keep the students' weights."""

    def forward(self, pixels: Tensor, mode: str) -> Any:  # type: ignore[override]
        with torch.no_grad():
            taught, targets = self._run(self.frozen[0].to(pixels.device), pixels)
            taught, targets = taught.float(), list(map(_standardize, targets))
        scores = {}
        for name, student in zip(self.names, self.students, strict=True):
            logits, maps = self._run(student, pixels)
            own = _losses(logits.float(), maps, taught, targets)
            if mode != 'loss':
                own['agreement'] = 100.0 * (logits.argmax(-1) == taught.argmax(-1))
            prefix = f'{name}.' if len(self.names) > 1 else ''
            scores.update({prefix + key: each for key, each in own.items()})
        if mode == 'loss':
            return scores
        rows = torch.stack(list(scores.values()), dim=1).tolist()
        return [dict(zip(scores, row, strict=True)) for row in rows]

    def _run(self, network: nn.Module, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
        call = _call_compiled if self.compiles and self.training else _call
        with half_precision(pixels.device):
            return call(network, pixels)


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


def _call(network: nn.Module, pixels: Tensor) -> Any:
    return network(pixels)


def _call_compiled(network: nn.Module, pixels: Tensor) -> Any:
    return torch.compile(_call, dynamic=False)(network, pixels)


def _adapter(channels: int, teacher_channels: int) -> nn.Module:
    """It starts at zero, so that it sends no noise into the fitted layers."""
    linear = nn.Conv2d(channels, teacher_channels, 1, bias=False)
    nn.init.zeros_(linear.weight)
    return nn.Sequential(nn.BatchNorm2d(channels, affine=False), linear)


def _standardize(x: Tensor) -> Tensor:
    """Or a few loud channels would be all that is learned."""
    variance, mean = torch.var_mean(x.float(), (0, 2, 3), keepdim=True)
    return (x - mean) * (variance + 1e-6).rsqrt()


def _losses(
    logits: Tensor, maps: Sequence[Tensor], taught: Tensor, targets: Sequence[Tensor]
) -> dict[str, Tensor]:
    """One of each for every image."""
    given, wanted = logits.log_softmax(-1), taught.log_softmax(-1)
    errors = map(_squared_error, maps, targets, MAP_WEIGHTS)
    return dict(
        loss_classes=F.kl_div(given, wanted, reduction='none', log_target=True).sum(-1),
        loss_logits=LOGITS_WEIGHT * (logits - taught).var(-1),
        loss_maps=torch.stack(list(errors)).sum(0),
    )


def _squared_error(x: Tensor, target: Tensor, weight: float) -> Tensor:
    if target.shape != x.shape:
        target = F.interpolate(target, x.shape[2:], mode='bilinear', antialias=True)
    return weight * F.mse_loss(x.float(), target, reduction='none').mean((1, 2, 3))
