"""The options of a pretraining run. The command's help reads its defaults here, without PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError

DONOR = 'mobilenetv2_100.ra_in1k'
TEACHER = 'efficientnet_b0.ra_in1k'
MIN_IMAGE_SIZE = 64


@dataclass(frozen=True)
class PretrainOptions:
    """What ``pretrain``'s flags of the same names ask for."""

    photos: Sequence[str | Path]
    pretrained: str | None = None
    donor: str = DONOR
    teacher: str = TEACHER
    teacher_weight: float = 0.5
    hours: float = 4.0
    steps: int | None = None
    batch_size: int = 32
    lr: float = 0.002
    image_size: int = 160
    frozen_stages: int = -1
    seed: int = 0
    cache_dir: str | Path | None = None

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

    @property
    def distils(self) -> bool:
        return self.hours > 0 and self.steps != 0
