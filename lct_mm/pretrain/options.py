"""The options of a pretraining run. The command's help reads its defaults here, without PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..common.defaults import DEFAULT_TEACHER
from ..common.errors import InputError

MIN_IMAGE_SIZE = 64
#: The default peak learning rate. It is scaled by the square root of the total batch size.
BASE_LR = 0.0025
#: The total batch size that ``BASE_LR`` is for, which is also the default batch size.
BASE_BATCH_SIZE = 32


@dataclass(frozen=True)
class PretrainOptions:
    """The values of the flags of ``lct-mm pretrain``, under the same names."""

    photos: Sequence[str | Path]
    pretrained: Sequence[str | Path] = ()
    donor: str = 'mobilenetv2_100.ra_in1k'
    teacher: str = 'efficientnet_b0.ra_in1k'
    teacher_weight: float = 0.5
    feature_teacher: str = DEFAULT_TEACHER
    hours: float = 4.0
    steps: int | None = None
    batch_size: int = BASE_BATCH_SIZE
    lr: float | None = None
    image_size: int = 160
    frozen_stages: int = -1
    seed: int = 0
    compile: bool = False

    def __post_init__(self) -> None:
        rules = (
            ('--teacher-weight', 'from 0 to 1', 0 <= self.teacher_weight <= 1),
            ('--hours', '0 or more', self.hours >= 0),
            ('--steps', '0 or more', (self.steps or 0) >= 0),
            ('--image-size', f'at least {MIN_IMAGE_SIZE}', self.image_size >= MIN_IMAGE_SIZE),
            ('--frozen-stages', 'from -1 to 4', -1 <= self.frozen_stages <= 4),
        )
        for flag, rule, holds in rules:
            if not holds:
                raise InputError(f'{flag} must be {rule}. Change it, or leave it out.')

    def peak_lr(self, processes: int) -> float:
        """Return ``lr`` if it is given, and otherwise the default for the total batch size."""
        return self.lr or BASE_LR * (processes * self.batch_size / BASE_BATCH_SIZE) ** 0.5

    @property
    def distils(self) -> bool:
        """Whether distillation runs. Zero hours or zero steps turn it off."""
        return self.hours > 0 and self.steps != 0
